// Checks the agent's memory bound: no mix of allowed requests may take its real memory more than 64 MiB above the sum
// of its idle size and its budget.
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { FileService, ProcessService, SystemService, TunnelService } from "@guestwire/protocol";
import { startAgent, watchMemory } from "@guestwire/testing";
import { check } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { FRAMES, folderBytes, MiB, RawCaller, WIRES } from "../../../test/raw-calls.ts";

const BUDGET_BYTES = 32 * MiB;
const { exec, stream, attach, spawn, wait, list, readOutput, cancel } = ProcessService.method;
const { read, readStream, write, batch, listDirectory } = FileService.method;
const noise = randomBytes(8 * MiB);
const zeros = (bytes) => ({ command: "head", args: ["-c", `${bytes}`, "/dev/zero"] });
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const kind = (name, value) => ({ kind: { case: name, value } });
const start = (value) => ({ execution: { case: "start", value } });

/** Sends one request `count` times, and reads every answer. */
const answered = (caller, count, method, message) => {
  const body = caller.encode(method, message);
  return many(count, () => caller.send(method, body).read());
};
/** Sends one request `count` times, and reads no answer. */
const unread = (caller, count, method, message) => {
  const body = caller.encode(method, message);
  return many(count, () => caller.send(method, body).begun);
};
/** Opens `count` calls, writes these bytes to each, and leaves them open. */
const leftOpen = (caller, count, method, bytes, length?) =>
  many(count, () => new Promise((written) => caller.open(method, length).request.write(bytes, written)));

/** Each load asks for several times the budget, and returns a promise for each of its calls. */
const LOADS = {
  "large results": (caller) => answered(caller, 16, exec, { ...zeros(8 * MiB), maxOutputBytes: BigInt(8 * MiB) }),
  "unread results": (caller) => unread(caller, 24, exec, { ...zeros(6 * MiB), maxOutputBytes: BigInt(6 * MiB) }),
  "unread repeats": (caller) =>
    unread(caller, 40, exec, { ...zeros(4 * MiB), id: randomUUID(), maxOutputBytes: BigInt(4 * MiB) }),
  "large stdin": (caller) => answered(caller, 16, exec, { command: "wc", stdin: noise }),
  "stdin that squeezes well": (caller) => answered(caller, 16, exec, { command: "wc", stdin: Buffer.alloc(8 * MiB) }),
  "long arguments": (caller) =>
    answered(caller, 80, exec, { command: "true", args: many(12, () => "é€".repeat(20_000)) }),
  "many arguments": (caller) =>
    answered(caller, 24, exec, { command: "true", argsBytes: many(30_000, () => Buffer.of(97)) }),
  "many variables": (caller) =>
    answered(caller, 24, exec, {
      command: "true",
      env: Object.fromEntries(many(16_000, (index) => [`V${index}`, ""])),
    }),
  scripts: (caller) => answered(caller, 32, exec, { command: "true", script: noise.subarray(0, 4 * MiB) }),
  "stalled readers": (caller) => unread(caller, 100, stream, start(zeros(8 * MiB))),
  "read streams": (caller) => answered(caller, 8, stream, start(zeros(8 * MiB))),
  "stalled observers": (caller) => unread(caller, 1000, stream, { execution: { case: "id", value: "history" } }),
  "stalled writers": (caller) => {
    const opening = caller.encode(
      attach,
      kind("open", start({ command: "sleep", args: ["600"], openStdin: true, ownerKey: "k" })),
    );
    const input = caller.encode(attach, kind("input", { data: noise.subarray(0, 256 * 1024) }));
    return leftOpen(caller, 200, attach, Buffer.concat([opening, input]));
  },
  "unread history": (caller) => unread(caller, 60, readOutput, { id: "history", maxBytes: 4 * MiB }),
  "unread lists": (caller) => unread(caller, 300, list, {}),
  waits: (caller) => unread(caller, 2000, wait, { id: "sleeper", waitMs: 600_000 }),
  reads: (caller) => answered(caller, 32, read, { path: "noise" }),
  "unread reads": (caller) => unread(caller, 40, read, { path: "noise" }),
  "unread file streams": (caller) => unread(caller, 300, readStream, { path: "noise" }),
  "unread listings": (caller) => unread(caller, 60, listDirectory, { path: "names", pageSize: 10_000 }),
  writes: (caller) => answered(caller, 32, write, { path: "written", data: noise.subarray(0, 4 * MiB) }),
  "unread batches": (caller) =>
    unread(caller, 40, batch, { calls: many(64, () => kind("read", { path: "noise", length: 65_536n })) }),
  "batches of nothing": (caller) => answered(caller, 8, batch, { calls: many(200_000, () => ({})) }),
  "stalled tunnels": (caller, socket) => {
    const opening = caller.encode(TunnelService.method.dial, { socketPath: socket });
    const data = caller.encode(TunnelService.method.dial, { data: noise.subarray(0, MiB) });
    return leftOpen(caller, 120, TunnelService.method.dial, Buffer.concat([opening, data, data]));
  },
  "half-sent requests": (caller) => {
    const body = caller.encode(write, { path: "half", data: noise.subarray(0, 2 * MiB) });
    return leftOpen(caller, 100, write, body.subarray(0, -1), body.length);
  },
  "half-sent small requests": (caller) => {
    const body = caller.encode(write, { path: "half", data: noise.subarray(0, 45_000) });
    return leftOpen(caller, 2000, write, body.subarray(0, -1), body.length);
  },
  "half-sent second messages": (caller) => {
    const opening = caller.encode(attach, kind("open", { execution: { case: "id", value: "sleeper" } }));
    const input = caller.encode(attach, kind("input", { data: noise.subarray(0, MiB) }));
    return leftOpen(caller, 150, attach, Buffer.concat([opening, input.subarray(0, -1)]));
  },
};

/** How long a mix of loads may run. A limit is needed because many of its calls never end. */
const MIX_MS = 3000;
const load = fc.tuple(fc.constantFrom(...Object.keys(LOADS)), fc.nat(WIRES.length - 1));

test("a mix of requests in any wire formats keeps the agent within its bound", { timeout: 900_000 }, async () => {
  const workspace = folderForTest();
  writeFileSync(join(workspace, "noise"), noise);
  mkdirSync(join(workspace, "names"));
  for (let index = 0; index < 3000; index++)
    writeFileSync(join(workspace, "names", `${index}`.padEnd(200, "\x01")), "");
  // The server that tunnels connect to. It writes more than a tunnel can buffer, and reads nothing.
  const socket = join(workspace, "server.sock");
  const server = createServer({ pauseOnConnect: true }, (connection) => connection.on("error", () => {}).write(noise));
  await once(server.listen(socket), "listening");
  onTestFinished(() => void server.close());

  let mostOverBytes = -Infinity;
  const run = async (mix) => {
    const state = folderForTest();
    const limits = ["--memory-budget-bytes", `${BUDGET_BYTES}`, "--silence-ms", "4000", "--kill-grace-ms", "0"];
    const agent = await startAgent({ args: [...limits, "--workspace", workspace, "--state-dir", state] });
    const callers = mix.map(([, wire]) => new RawCaller(agent, WIRES[wire]));
    const bystander = new RawCaller(agent, FRAMES);
    let stateBytes = 0;
    let excusedCalls = 0;
    const watching = setInterval(() => (stateBytes = Math.max(stateBytes, folderBytes(state))), 50);
    try {
      const memory = watchMemory(agent.pid);
      const idleBytes = memory.now();
      await bystander.call(spawn, { id: "sleeper", command: "sleep", args: ["600"] });
      await bystander.call(spawn, { id: "history", ...zeros(4 * MiB) });
      await bystander.call(wait, { id: "history", waitMs: 60_000 });

      const calls = mix.flatMap(([name], index) => LOADS[name](callers[index], socket));
      // Makes a call that must succeed in spite of the load.
      const ask = async (method, message) => {
        const silences = () => agent.log.filter((line) => line.includes("connection-silent")).length;
        const { error } = await bystander.call(method, message);
        if (error !== "cut off") return expect(error, method.name).toBeUndefined();
        // On a slow machine, generating a load can keep this process from answering pings, and the agent then closes
        // the connection. A lost call is retried only if the agent's log shows that this happened.
        await expect.poll(silences, { message: agent.log.join("\n") }).toBeGreaterThan(excusedCalls++);
        await ask(method, message);
      };
      let settled = false;
      void Promise.all(calls).then(() => (settled = true));
      // Only the sleeps count towards MIX_MS, not the waits for answers, so a slow machine does not cut the mix short.
      for (let waited = 0; waited < MIX_MS && !settled; waited += 100)
        await setTimeout(100, await ask(SystemService.method.stats, {}));
      await ask(cancel, { id: "sleeper" });

      const overBytes = memory.peak() + stateBytes - idleBytes - BUDGET_BYTES;
      mostOverBytes = Math.max(mostOverBytes, overBytes);
      expect(overBytes / MiB).toBeLessThanOrEqual(64);
      expect(agent.log.filter((line) => line.includes('"level":"error"'))).toEqual([]);
    } finally {
      clearInterval(watching);
      for (const caller of [...callers, bystander]) caller.close();
      await agent.stop();
      rmSync(state, { recursive: true });
    }
  };
  await check(fc.asyncProperty(fc.noShrink(fc.array(load, { minLength: 3, maxLength: 5 })), run), 10);
  // At least one mix must have exceeded the budget itself, or the loads were too light to test the bound.
  expect(mostOverBytes).toBeGreaterThan(0);
});
