import { spawn } from "node:child_process";
import { createCipheriv, createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { watchMemory } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { open, openThroughRelay, readUntil, sh, sharedAgent, utf8, withoutFrames } from "../fixtures/guest.ts";

const MiB = 1024 * 1024;
const agent = sharedAgent();
const WIRES = [
  ["frames", async () => agent.target],
  ["http2", () => withoutFrames(agent.socketPath)],
];
const workspaceFile = (name) => readFileSync(join(agent.workspace, name), "utf8");

test("256 MiB pass through cat once, across 200 cuts, stalls and dropped replies", { timeout: 600_000 }, async () => {
  const { vm, relay } = await openThroughRelay(agent.target, { silenceMs: 250 });
  const faults = [...Array(24).fill("cut"), "drop-reply", "drop-reply", "stall", "silence"];
  relay.chaos({ maxBytes: 2 * MiB, faults });
  relay.cut();
  const child = await vm.spawn(sh("echo run >> runs; exec cat"));
  const [sent, received] = [createHash("sha256"), createHash("sha256")];
  const random = createCipheriv("aes-128-ctr", Buffer.alloc(16, "seed"), Buffer.alloc(16));
  const write = async () => {
    const writer = child.stdin.getWriter();
    for (let count = 0; count < 2048; count++) {
      const bytes = random.update(Buffer.alloc(MiB / 8));
      sent.update(bytes);
      await writer.write(bytes);
    }
    await writer.close();
  };
  const read = async () => {
    for await (const bytes of child.stdout) received.update(bytes);
  };
  await Promise.all([write(), read()]);
  expect(received.digest("hex")).toBe(sent.digest("hex"));
  expect(await child.result).toMatchObject({ status: "exited", exit: { code: 0 }, outputBytes: 256 * MiB });
  expect(workspaceFile("runs")).toBe("run\n");
  expect(relay.faults).toBeGreaterThanOrEqual(200);
});

test.each(WIRES)("a link that is cut sooner than a message can pass makes progress, in %s", async (_, target) => {
  const { vm, relay } = await openThroughRelay(await target());
  const { id } = await vm.spawn({ command: "head", args: ["-c", `${MiB / 2}`, "/dev/zero"], detached: true });
  await vm.executions.wait(id);
  const cutAgain = () => relay.at({ direction: "down", bytes: 30_000 }, "cut").then(cutAgain);
  void cutAgain();
  expect((await text((await vm.attach(id, { readOnly: true })).stdout)).length).toBe(MiB / 2);
  expect(relay.faults).toBeGreaterThan(10);
});

test.each(WIRES)("starts run once when connections are cut within their first bytes, in %s", async (wire, target) => {
  const { vm, relay } = await openThroughRelay(await target());
  relay.chaos({ maxBytes: 2500 });
  relay.cut();
  for (let index = 0; index < 30; index++) {
    const command = sh(`echo ${index} >> starts-${wire}; echo ${index}`);
    const output = index % 2 ? utf8((await vm.exec(command)).stdout) : await text((await vm.spawn(command)).stdout);
    expect(output).toBe(`${index}\n`);
  }
  expect(workspaceFile(`starts-${wire}`)).toBe(Array.from({ length: 30 }, (_, index) => `${index}\n`).join(""));
  expect(relay.faults).toBeGreaterThan(5);
});

test("a signal whose reply is lost is sent once", async () => {
  const { vm, relay } = await openThroughRelay(agent.target, { silenceMs: 1000 });
  // The program stops itself twice, and each SIGCONT lets it print one more line. So a repeated signal would print
  // "second".
  const child = await vm.spawn(sh("echo ready; kill -STOP $$; echo first; kill -STOP $$; echo second"));
  const direct = await vm.attach(child.id, { readOnly: true });
  const stopped = () => expect.poll(() => readFileSync(`/proc/${child.pid}/stat`, "utf8")).toContain(") T ");
  await stopped();
  relay.stall("down");
  expect(await child.kill("SIGCONT")).toBe(true);
  expect(relay.connections).toBeGreaterThan(1);
  await stopped();
  await child.kill("SIGKILL");
  expect(await text(direct.stdout)).toBe("ready\nfirst\n");
});

test.each(WIRES)("a silent connection is noticed and replaced, and the caller is told, in %s", async (_, target) => {
  const states = [];
  const { vm, relay } = await openThroughRelay(await target(), {
    silenceMs: 1000,
    onConnection: (e) => states.push(e.state),
  });
  const child = await vm.spawn(sh("echo a; read x; echo $x; exit 6"));
  await readUntil(child.events(), "a\n");
  relay.silence();
  await child.stdin.getWriter().write("b\n");
  expect([await text(child.stdout), await child.exit]).toEqual(["b\n", { kind: "exited", code: 6 }]);
  expect(states.slice(0, 2)).toEqual(["lost", "restored"]);
});

test("past the reconnect limit a call is UNAVAILABLE, says whether it started, and the client lives on", async () => {
  const { vm, relay } = await openThroughRelay(agent.target, { reconnectMs: 300 });
  const child = await vm.spawn({ command: "cat", abandonAfterMs: 0 });
  relay.refusing = true;
  relay.cut();
  await expect(child.exit).rejects.toMatchObject({ code: "UNAVAILABLE", detail: { started: "yes" } });
  await expect(text(child.stdout)).rejects.toMatchObject({ code: "UNAVAILABLE" });
  await expect(vm.exec({ command: "true" })).rejects.toMatchObject({ code: "UNAVAILABLE", detail: { started: "no" } });
  relay.refusing = false;
  expect(await vm.executions.wait(child.id)).toMatchObject({ status: "cancelled", cause: "abandoned" });
});

test("an abort does not wait for a connection that its start never reached", async () => {
  const abort = new AbortController();
  const { vm, relay } = await openThroughRelay(agent.target, { reconnectMs: Infinity });
  relay.refusing = true;
  relay.cut();
  const waiting = vm.refreshInfo({ signal: abort.signal });
  await expect.poll(() => relay.connections).toBeGreaterThan(1);
  const calls = [waiting, ...["exec", "spawn"].map((verb) => vm[verb]({ command: "true", signal: abort.signal }))];
  abort.abort();
  const unstarted = { reason: { code: "ABORTED", detail: { started: "no" } } };
  expect(await Promise.allSettled(calls)).toMatchObject([{ reason: { code: "ABORTED" } }, unstarted, unstarted]);
});

test("a caller killed with kill -9 is replaced by one that gets every remaining byte once", async () => {
  const file = join(agent.dir, "stored");
  const caller = (...args) =>
    spawn(
      process.execPath,
      [join(import.meta.dirname, "../fixtures/storing-caller.mjs"), agent.target, file, "job", ...args],
      {
        stdio: ["ignore", "pipe", "inherit"],
      },
    );
  for (const args of [["1800000"], []]) {
    const doomed = caller(...args);
    expect(String((await once(doomed.stdout, "data"))[0])).toBe("midway\n");
    doomed.kill("SIGKILL");
    await once(doomed, "close");
  }
  expect(JSON.parse(await text(caller().stdout))).toEqual({ kind: "exited", code: 0 });
  const wanted = Array.from({ length: 1_800_000 }, (_, index) => `${index + 1}\n`).join("");
  expect(readFileSync(file, "utf8") === wanted).toBe(true);
});

test("a stalled reader blocks the program, and memory stays flat in agent and client", async () => {
  const vm = await open(agent.target);
  const { now: agentMemory, stop } = watchMemory(agent.pid);
  onTestFinished(stop);
  const written = (pid) => Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))[1]);
  const before = { agent: agentMemory(), client: process.memoryUsage().arrayBuffers };
  const child = await vm.spawn({ command: "cat", args: ["/dev/zero"] });
  const { windowBytes } = vm.info.limits;
  await expect.poll(() => written(child.pid)).toBeGreaterThan(windowBytes);
  // Other commands must still run. They also take long enough that `cat` would pass the limit below if it were not
  // blocked.
  for (let count = 0; count < 100; count++) await vm.exec({ command: "true" });
  expect(readFileSync(`/proc/${child.pid}/stat`, "utf8")).toContain(") S ");
  expect(written(child.pid)).toBeLessThan(windowBytes + 4 * MiB);
  expect(agentMemory() - before.agent).toBeLessThan(48 * MiB);
  expect(process.memoryUsage().arrayBuffers - before.client).toBeLessThan(24 * MiB);
  let read = 0;
  for await (const bytes of child.stdout.values({ preventCancel: true })) {
    read += bytes.length;
    if (read > 4 * windowBytes) break;
  }
  expect((await child.cancel()).status).toBe("cancelled");
});

test("after the agent's crash, what was running is interrupted and is not run again", async () => {
  const stateDir = mkdtempSync(join(tmpdir(), "guestwire-state-"));
  onTestFinished(() => rmSync(stateDir, { recursive: true, force: true }));
  const args = ["--state-dir", stateDir];
  const first = await agentForTest({ args });
  const vm = await open(first.target);
  const command = (name) => sh(`echo ${name} >> runs; echo up; exec sleep 60`);
  const child = await vm.spawn(command("spawn"));
  await readUntil(child.events(), "up\n");
  const exec = vm.exec({ ...command("exec"), id: "exec" }).catch((error) => error);
  const runs = () => readFileSync(join(first.workspace, "runs"), "utf8");
  await expect.poll(runs).toBe("spawn\nexec\n");
  await vm.executions.get("exec");
  await first.kill("SIGKILL");
  await agentForTest({ args, dir: first.dir });
  expect((await child.result).status).toBe("interrupted");
  await expect(child.exit).rejects.toMatchObject({ code: "INTERRUPTED" });
  await expect(text(child.stdout)).rejects.toMatchObject({ code: "INTERRUPTED" });
  expect(await exec).toMatchObject({ code: "INTERRUPTED" });
  expect((await vm.exec({ command: "true" })).exit.code).toBe(0);
  expect(runs()).toBe("spawn\nexec\n");
});

test("with no state, a start that was under way is not run by the next agent", async () => {
  const first = await agentForTest();
  const vm = await open(first.target);
  const exec = vm.exec(sh("echo x >> runs; kill -KILL $PPID")).catch((error) => error);
  await once(first.process, "close");
  await agentForTest({ dir: first.dir });
  expect(await exec).toMatchObject({ code: "INTERRUPTED", detail: { started: "unknown" } });
  expect(readFileSync(join(first.workspace, "runs"), "utf8")).toBe("x\n");
});

test("restored renews the instance, the token and the defaults, and executions go on", async () => {
  const { target } = await agentForTest();
  const [vm, other] = [await open(target), await open(target)];
  const { instanceId } = vm.info;
  const child = await vm.spawn({ command: "cat" });
  expect((await vm.restored({ defaults: { env: { CLONE: "2" } } })).instanceId).not.toBe(instanceId);
  // `other` still has the old instance id, so the agent refuses its start. That start has never run, so the client can
  // safely send it again with the new instance id.
  expect(utf8((await other.exec(sh("echo $CLONE"))).stdout)).toBe("2\n");
  await vm.restored({ token: "a-new-token-of-some-length" });
  await expect(other.exec({ command: "true" })).rejects.toMatchObject({ code: "UNAUTHENTICATED" });
  expect((await vm.setDefaults({ env: { CLONE: null, NEXT: "" } })).envNames).toEqual(["NEXT"]);
  await new Blob(["on"]).stream().pipeTo(child.stdin);
  expect(await text(child.stdout)).toBe("on");
  await expect(vm.shutdown()).rejects.toMatchObject({ code: "DISABLED" });
});
