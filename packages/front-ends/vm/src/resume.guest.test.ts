import { createCipheriv, createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { connect as dial } from "node:net";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { connect } from "@guestwire/client";
import { startRelay } from "@guestwire/conformance/relay";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { PATIENTLY, sh } from "../test/guest.ts";
import { createVM } from "./index.ts";

const PIECE_BYTES = 128 * 1024;
const PIECES = 24;
const CHAOS = { maxBytes: 384 * 1024, faults: [...Array(10).fill("cut"), "drop-reply", "stall"] };

/** Sends one command to QEMU's monitor, and returns its result. */
async function qmp(path: string, command: string) {
  const monitor = dial(path);
  monitor.write(`{"execute":"qmp_capabilities"}${JSON.stringify({ execute: command, id: "mine" })}`);
  for await (const line of createInterface(monitor)) {
    const reply = JSON.parse(line);
    if (reply.id !== "mine") continue;
    monitor.destroy();
    expect(reply.error).toBeUndefined();
    return reply.return;
  }
  throw new Error(`QEMU did not answer ${command}`);
}

/**
 * Counts the connections that the guest's vsock daemon holds. /proc/net/unix lists the listener and each connection
 * under the same path.
 */
async function daemonConnections(target: string) {
  const path = join(dirname(target.replace("hvsock:", "")), "inner.sock");
  return (await readFile("/proc/net/unix", "utf8")).split("\n").filter((line) => line.endsWith(` ${path}`)).length - 1;
}

test("3 MiB pass through cat in a guest once, across faults, a long pause, and QMP's stop and cont", async () => {
  const monitor = join(folderForTest(), "qmp.sock");
  const guest = await createVM({ qemuArgs: ["-qmp", `unix:${monitor},server=on,wait=off`] });
  onTestFinished(() => guest.dispose());
  await guest.close();
  const relay = await startRelay(guest.target, { seed: 3 });
  onTestFinished(() => relay.close());
  let onLost = () => {};
  const vm = await connect(relay.target, {
    silenceMs: 5000,
    onConnection: ({ state }) => state === "lost" && onLost(),
  });
  onTestFinished(() => vm.close());
  relay.chaos(CHAOS);
  relay.cut();

  async function pauseUntilMissed() {
    // Turn the relay's faults off, so that only the frozen guest can be the reason that the connection is given up.
    relay.chaos(undefined);
    relay.cut();
    await vm.refreshInfo();
    await guest.pause();
    const answer = vm.refreshInfo();
    await new Promise((resolve) => (onLost = resolve));
    await guest.resume();
    await answer;
    relay.chaos(CHAOS);
    relay.cut();
  }

  // Close the connections before QEMU is stopped, as for a snapshot. The vsock daemon dies if it gets any traffic while
  // QEMU is stopped.
  async function stopUntilRedialled() {
    relay.refusing = true;
    const cutAndCount = () => {
      relay.cut();
      return daemonConnections(guest.target);
    };
    await expect.poll(cutAndCount, PATIENTLY).toBe(0);
    await qmp(monitor, "stop");
    const { connections } = relay;
    await expect.poll(() => relay.connections, PATIENTLY).toBeGreaterThan(connections + 1);
    expect(await qmp(monitor, "query-status")).toMatchObject({ status: "paused" });
    await qmp(monitor, "cont");
    relay.refusing = false;
  }

  const child = await vm.spawn({ command: "sh", args: ["-c", "echo run >> runs; exec cat"] });
  const [sent, received] = [createHash("sha256"), createHash("sha256")];
  const random = createCipheriv("aes-128-ctr", Buffer.alloc(16, "seed"), Buffer.alloc(16));
  let receivedBytes = 0;
  const write = async () => {
    const writer = child.stdin.getWriter();
    for (let piece = 0; piece < PIECES; piece++) {
      const bytes = random.update(Buffer.alloc(PIECE_BYTES));
      sent.update(bytes);
      // Keep only a few pieces in flight at a time, so that each interruption happens in the middle of the transfer.
      await expect.poll(() => receivedBytes, PATIENTLY).toBeGreaterThanOrEqual((piece - 4) * PIECE_BYTES);
      await writer.write(bytes);
      if (piece === PIECES / 2) await stopUntilRedialled();
      if (piece === (PIECES * 3) / 4) await pauseUntilMissed();
    }
    await writer.close();
  };
  const read = async () => {
    for await (const bytes of child.stdout) {
      received.update(bytes);
      receivedBytes += bytes.length;
    }
  };
  await Promise.all([write(), read()]);

  expect(received.digest("hex")).toBe(sent.digest("hex"));
  expect(await child.result).toMatchObject({ status: "exited", exit: { code: 0 }, outputBytes: PIECES * PIECE_BYTES });
  expect(await sh(vm, "cat runs")).toBe("run");
  expect(relay.faults).toBeGreaterThanOrEqual(8);
});
