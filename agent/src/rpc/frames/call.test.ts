import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { create, toBinary } from "@bufbuild/protobuf";
import { FileService, FrameType, OpenSchema, ProcessService, SystemService } from "@guestwire/protocol";
import { watchMemory } from "@guestwire/testing";
import { check } from "@guestwire/testing/fuzz";
import { agentForTest } from "@guestwire/testing/scoped";
import { FRAMES_OFFER } from "@guestwire/transport/frames";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { FRAMES, MiB, RawCaller } from "../../../test/raw-calls.ts";
import { pathOf } from "../route.ts";

const { exec, stream, attach, get, wait } = ProcessService.method;

function callerOf(agent, open = {}) {
  const caller = new RawCaller(agent, { ...FRAMES, open });
  onTestFinished(() => caller.close());
  return caller;
}

function frame(type, call, payload: Uint8Array = Buffer.alloc(0)) {
  const header = Buffer.alloc(9);
  header.writeUInt32BE(payload.length * 256 + type);
  header.writeUInt32BE(call, 5);
  return Buffer.concat([header, payload]);
}

const opening = (call, method, credit = 1000) =>
  frame(FrameType.OPEN, call, toBinary(OpenSchema, create(OpenSchema, { path: pathOf(method), credit })));

async function greeted(agent) {
  const socket = connect(agent.socketPath).on("error", () => {});
  onTestFinished(() => void socket.destroy());
  socket.write(FRAMES_OFFER);
  await once(socket, "data");
  return socket;
}

test("a call without the token is answered before its request", async () => {
  const agent = await agentForTest({ env: { GUESTWIRE_AGENT_TOKEN: "t" } });
  for (const method of [exec, stream, attach])
    expect((await callerOf(agent).open(method).read()).error).toContain("the token is missing");
  expect((await callerOf(agent, { authorization: "Bearer t" }).call(exec, { command: "true" })).error).toBeUndefined();
});

test("output that waits for credit stays as it was, although the log has moved on", async () => {
  const agent = await agentForTest();
  const command = { id: "x", command: "sh", args: ["-c", "seq 1 3000000"], retainBytes: 100_000n };
  const caller = callerOf(agent, { credit: 3333 });
  const slow = caller.send(stream, caller.encode(stream, { execution: { case: "start", value: command } }));
  await slow.begun;
  const other = callerOf(agent);
  // The stream begins with the record, which may come before the program has printed anything.
  const printed = async () => (await other.call(get, { id: "x" })).messages[0].record.outputBytes;
  await expect.poll(printed).toBeGreaterThan(3333n);
  // The takeover ends the first stream while part of an event is still unsent. It also lets the log drop the bytes that
  // this event was made from.
  await other.call(stream, { execution: { case: "id", value: "x" }, ownerKey: "k", takeover: true });
  const { messages, error } = await slow.read();
  const text = Buffer.concat(messages.flatMap(({ kind }) => (kind.case === "output" ? [kind.value.data] : [])));
  expect(error).toContain("took the execution over");
  expect(text.length).toBeGreaterThan(3000);
  expect(String(text)).toBe(
    Array.from({ length: 2000 }, (_, index) => `${index + 1}\n`)
      .join("")
      .slice(0, text.length),
  );
});

test("a deadline ends a call whose answer is waiting for credit", async () => {
  const caller = callerOf(await agentForTest(), { credit: 0, timeoutMs: 300n });
  const requests = [
    [stream, { execution: { case: "start", value: { command: "yes" } } }],
    [SystemService.method.info, {}],
  ];
  for (const [method, request] of requests) {
    const call = caller.send(method, caller.encode(method, request));
    await call.begun;
    expect(await call.read()).toEqual({ messages: [], error: "the operation timed out" });
  }
});

test("an error that names a path of any length fits in its frame", async () => {
  const agent = await agentForTest();
  const caller = callerOf(agent);
  const name = "x".repeat(255);
  onTestFinished(() => void execFileSync("rm", ["-rf", join(agent.workspace, "top")]));
  const script = `import("node:fs").then((fs) => { for (let n = 0; n < 2051; n++) { const name = n ? "${name}" : "top"; fs.mkdirSync(name); process.chdir(name); } })`;
  execFileSync(process.execPath, ["-e", script], { cwd: agent.workspace });
  const { error } = await caller.call(FileService.method.remove, { path: "top", recursive: true });
  expect(error).toContain("cannot remove");
  expect((await caller.call(SystemService.method.stats, {})).messages[0].agent.restarts).toBe(0);
});

test("requests that come a byte to a frame, while they wait for memory, cost no more than their bytes", async () => {
  const agent = await agentForTest({ args: ["--memory-budget-bytes", `${16 * MiB}`] });
  const memory = watchMemory(agent.pid);
  const idleBytes = memory.now();
  const socket = await greeted(agent);
  for (let call = 1; call <= 16; call++) {
    const bytes = Buffer.alloc(10 * 150_000, frame(FrameType.DATA, call, Buffer.of(0)));
    const head = [opening(call, FileService.method.write), frame(FrameType.DATA, call, Buffer.of(0, 0, 60, 0, 0))];
    await new Promise((written) => socket.write(Buffer.concat([...head, bytes]), written));
  }
  expect((await callerOf(agent).call(SystemService.method.info, {})).error).toBeUndefined();
  expect((memory.peak() - idleBytes) / MiB).toBeLessThan(16 + 32);
});

test("any frames at all cost their sender its calls or its connection, and leave nothing charged", async () => {
  const agent = await agentForTest();
  const call = fc.integer({ min: 0, max: 4 });
  // The methods that start programs are left out, so that random bytes can never be run as a command.
  const methods = fc.constantFrom(get, wait, FileService.method.readStream, FileService.method.stat);
  const message = fc.uint8Array({ maxLength: 8 }).map((bytes) => Buffer.of(0, 0, 0, 0, bytes.length, ...bytes));
  const anyFrame = fc.oneof(
    fc.tuple(call, methods, fc.nat(50)).map((each) => opening(...each)),
    fc.tuple(call, message).map((each) => frame(FrameType.DATA, ...each)),
    call.map((number) => frame(FrameType.END, number)),
    fc.tuple(fc.nat(9), call, fc.uint8Array({ maxLength: 6 })).map((each) => frame(...each)),
  );
  await check(
    fc.asyncProperty(fc.array(anyFrame, { maxLength: 12 }), async (frames) => {
      const socket = await greeted(agent);
      socket.write(Buffer.concat([...frames, frame(FrameType.PING, 0)]));
      await new Promise((resolve) => socket.once("data", resolve).once("close", resolve));
      socket.destroy();
    }),
    300,
  );
  const caller = callerOf(agent);
  const stats = async () => (await caller.call(SystemService.method.stats, {})).messages[0].agent;
  await expect.poll(stats).toMatchObject({ connections: 1, budgetUsedBytes: 0n, restarts: 0 });
  expect(agent.log.filter((line) => line.includes('"level":"error"'))).toEqual([]);
});

test("an agent that is told to stop sends its last answers first", async () => {
  const agent = await agentForTest();
  const caller = callerOf(agent);
  const stdin = randomBytes(2 * MiB);
  const request = { id: "x", command: "sh", args: ["-c", "cat; sleep 600"], stdin, maxOutputBytes: BigInt(4 * MiB) };
  const answer = caller.call(exec, request);
  await expect
    .poll(async () => (await caller.call(get, { id: "x" })).messages[0]?.record.outputBytes)
    .toBe(BigInt(stdin.length));
  agent.kill("SIGTERM");
  expect(stdin.equals((await answer).messages[0].stdout)).toBe(true);
});
