import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { FileService, ProcessService, Status, SystemService } from "@guestwire/protocol";
import { watchMemory } from "@guestwire/testing";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";
import { CONNECT, FRAMES, GRPC, JSON_HTTP1, JSON_HTTP2, MiB, RawCaller, WIRES } from "../../../test/raw-calls.ts";

const { exec, spawn, attach, wait, cancel, ack, confirm, readOutput } = ProcessService.method;
const { read, readStream, write, batch } = FileService.method;
const { info, stats } = SystemService.method;
const zeros = (bytes) => ({ command: "head", args: ["-c", `${bytes}`, "/dev/zero"], maxOutputBytes: BigInt(bytes) });
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const kind = (name, value) => ({ kind: { case: name, value } });

async function agentWith(budgetBytes, ...args) {
  const agent = await agentForTest({ args: ["--memory-budget-bytes", `${budgetBytes}`, ...args] });
  const memory = watchMemory(agent.pid);
  const idleBytes = memory.now();
  const callerOn = (wire) => {
    const caller = new RawCaller(agent, wire);
    onTestFinished(() => caller.close());
    return caller;
  };
  const bystander = callerOn(FRAMES);
  const answer = async (method, message, caller = bystander) => {
    const { messages, error } = await caller.call(method, message);
    expect(error, method.name).toBeUndefined();
    return messages[0];
  };
  return {
    workspace: agent.workspace,
    log: agent.log,
    callerOn,
    answer,
    usedBytes: async () => Number((await answer(stats, {})).agent.budgetUsedBytes),
    /** How far above its idle size the agent has been. */
    grownMiB: () => (memory.peak() - idleBytes) / MiB,
  };
}

test("three of the largest results at once in JSON are sent in pieces, with no copy of the whole", async () => {
  const { callerOn, answer, grownMiB } = await agentWith(117 * MiB);
  const results = await Promise.all(many(3, () => answer(exec, zeros(29 * MiB), callerOn(JSON_HTTP1))));
  for (const { stdout } of results) expect(Buffer.alloc(29 * MiB).equals(stdout)).toBe(true);
  expect(grownMiB()).toBeLessThan(3 * 29 + 64);
});

describe.each(WIRES)("on $name", (wire) => {
  test("the largest stdin, output, script and arguments pass on an idle agent, and arrive unchanged", async () => {
    const { callerOn, answer, grownMiB } = await agentWith(24 * MiB);
    const { limits } = await answer(info, {});
    const caller = callerOn(wire);
    const stdin = randomBytes(limits.maxExecStdinBytes);
    const echo = { command: "sh", args: ["-c", "cat; printf ab >&2"], stdin: stdin.subarray(2) };
    const { stdout, stderr } = await answer(
      exec,
      { ...echo, maxOutputBytes: BigInt(limits.maxExecOutputBytes) },
      caller,
    );
    expect([echo.stdin.equals(stdout), String(Buffer.from(stderr))]).toEqual([true, "ab"]);
    const longest = "\x01".repeat(limits.maxArgsTotalBytes / 16);
    for (const largest of [
      { stdin, script: randomBytes(limits.maxScriptBytes) },
      { args: many(limits.maxArgs, () => "") },
      { argsBytes: many(limits.maxArgs, () => Buffer.of(255)) },
      { args: many(16, () => longest) },
      { env: Object.fromEntries(many(limits.maxEnvVars, (index) => [`V${index}`, "é"])) },
    ])
      expect((await answer(exec, { command: "true", ...largest }, caller)).record.status).toBe(Status.EXITED);
    expect(grownMiB()).toBeLessThan(24 + 64);
  });

  test("large requests and answers that pass the budget together wait their turn", async () => {
    const { callerOn, answer, usedBytes } = await agentWith(24 * MiB);
    const caller = callerOn(wire);
    const data = randomBytes(2 * MiB);
    await Promise.all(many(16, (index) => answer(write, { path: `${index}`, data }, caller)));
    const reads = await Promise.all(many(16, (index) => answer(read, { path: `${index}` }, caller)));
    expect(reads.filter((each) => data.equals(each.data))).toHaveLength(16);
    await expect.poll(usedBytes).toBeLessThan(MiB);
  });
});

describe.each([FRAMES, CONNECT, JSON_HTTP1, GRPC])("on $name", (wire) => {
  test("unread Reads stay within the budget, and are evicted for a caller that reads", async () => {
    const { callerOn, answer, workspace, usedBytes, grownMiB } = await agentWith(32 * MiB, "--silence-ms", "4000");
    writeFileSync(join(workspace, "file"), Buffer.alloc(4 * MiB));
    expect(await usedBytes()).toBe(0);
    const idler = callerOn(wire);
    const unread = many(40, () => idler.send(read, idler.encode(read, { path: "file" })));
    const first = await Promise.race(unread.map((call) => call.begun.then(() => call)));
    expect(await usedBytes()).toBeGreaterThan(3 * MiB);
    // Wait until all forty Reads have been answered or refused. The agent evicts earlier answers to make room for later
    // ones.
    await Promise.all(unread.map(({ begun }) => begun));
    expect((await answer(read, { path: "file", length: BigInt(3 * MiB) })).data).toHaveLength(3 * MiB);
    expect(await first.read()).toEqual({ messages: [], error: "cut off" });
    expect(grownMiB()).toBeLessThan(32 + 64);
    idler.close();
    await expect.poll(usedBytes).toBe(0);
  });

  test("unread repeats of an Exec share its one result", async () => {
    const { callerOn, grownMiB } = await agentWith(32 * MiB);
    const caller = callerOn(wire);
    const repeats = many(40, () => caller.send(exec, caller.encode(exec, { id: "once", ...zeros(8 * MiB) })));
    await Promise.all(repeats.map(({ begun }) => begun));
    expect(grownMiB()).toBeLessThan(8 + 64);
    expect((await repeats[39].read()).messages[0].stdout).toHaveLength(8 * MiB);
  });
});

// HTTP/1.1 is left out, because it cannot stream in both directions.
describe.each([FRAMES, CONNECT, JSON_HTTP2, GRPC])("on $name", (wire) => {
  test("a second message that is half sent times out, and gives its memory back", async () => {
    const { callerOn, answer, usedBytes } = await agentWith(32 * MiB, "--silence-ms", "2000");
    await answer(spawn, { id: "x", command: "sleep", args: ["600"] });
    const before = await usedBytes();
    const caller = callerOn(wire);
    const call = caller.open(attach);
    call.request.write(caller.encode(attach, kind("open", { execution: { case: "id", value: "x" } })));
    await call.begun;
    call.request.write(caller.encode(attach, kind("input", { data: Buffer.alloc(6 * MiB) })).subarray(0, MiB));
    expect((await call.read()).error).toContain("too little progress");
    await expect.poll(usedBytes).toBe(before);
  });
});

test.each([FRAMES, CONNECT, JSON_HTTP2, { ...GRPC, gzip: true }])(
  "a request that would swell is refused undecoded on $name",
  async (wire) => {
    const { callerOn, grownMiB } = await agentWith(512 * MiB);
    const caller = callerOn(wire);
    const repeated = (open, item, close) => Buffer.from(open + item.repeat(1 << 20) + close, "latin1");
    const calls = wire.json ? repeated('{"calls":[', "{},", "{}]}") : repeated("", "\n\0", "");
    expect((await caller.call(batch, calls)).error).toContain("calls has more than 1024 items");
    const args = wire.json ? repeated('{"args":[', '"",', '""]}') : repeated("", "\x12\0", "");
    expect((await caller.call(exec, args)).error).toContain("max_args is");
    // In binary, this repeats field 15, which the schema does not have. protobuf-es would keep an object for each
    // occurrence.
    const unknown = wire.json ? repeated('{"a":', "[", "") : repeated("", "\x78\0", "");
    expect((await caller.call(info, unknown)).error).toBe(
      wire.json ? "the request's JSON is nested too deeply" : undefined,
    );
    expect(grownMiB()).toBeLessThan(48);
  },
);

test("a compressed request is refused once it passes the largest message", async () => {
  const { callerOn, grownMiB } = await agentWith(16 * MiB);
  const caller = callerOn({ ...GRPC, gzip: true });
  const body = caller.encode(exec, { command: "true", stdin: Buffer.alloc(128 * MiB) });
  for (const { error } of await Promise.all(many(8, () => caller.send(exec, body).read())))
    expect(error).toContain("max_message_bytes");
  expect(grownMiB()).toBeLessThan(16 + 64);
});

test("small calls get through when open calls have spent the budget, and output can still be read", async () => {
  const { callerOn, answer } = await agentWith(4 * MiB);
  await answer(spawn, { id: "x", command: "sh", args: ["-c", "head -c 200000 /dev/zero; sleep 600"], ownerKey: "k" });
  const waits = many(4, () => callerOn(CONNECT)).flatMap((caller) =>
    many(100, () => caller.call(wait, { id: "x", waitMs: 600_000 })),
  );
  const errors = [];
  for (const waiting of waits) void waiting.then(({ error }) => errors.push(error));
  await expect.poll(() => errors).toContainEqual(expect.stringContaining("no memory for another call"));
  for (const caller of [callerOn(FRAMES), callerOn(GRPC), callerOn(JSON_HTTP1)]) {
    await answer(info, {}, caller);
    await answer(stats, {}, caller);
    await answer(confirm, { ids: ["other"] }, caller);
    await answer(ack, { id: "x", ownerKey: "k", ownerEpoch: 1 }, caller);
    expect((await answer(readOutput, { id: "x" }, caller)).output).not.toEqual([]);
  }
  expect((await answer(cancel, { id: "x" })).record.status).toBe(Status.CANCELLED);
});

test("a Cancel that overtakes its start keeps the start from running, though the budget is spent", async () => {
  const { callerOn, answer, usedBytes } = await agentWith(4 * MiB, "--state-dir", folderForTest());
  await answer(spawn, { id: "x", command: "sleep", args: ["600"] });
  const errors = [];
  for (const caller of many(4, () => callerOn(CONNECT)))
    many(100, () => caller.call(wait, { id: "x", waitMs: 600_000 }).then(({ error }) => errors.push(error)));
  await expect.poll(() => errors).toContainEqual(expect.stringContaining("no memory for another call"));
  // The agent must remember the id of each of these Cancels, which uses up whatever room the open calls have left.
  const ids = many(400, (index) => `late-${index}`);
  for (const id of ids) expect((await answer(cancel, { id })).record.status).toBe(Status.CANCELLED);
  expect(await usedBytes()).toBeLessThan(4.25 * MiB);
  await answer(cancel, { id: "x" });
  await expect.poll(usedBytes).toBeLessThan(2 * MiB);
  for (const id of [ids[0], ids.at(-1)])
    expect((await callerOn(FRAMES).call(exec, { id, command: "true" })).error).toContain("was cancelled before");
});

test("a stream whose request finds no memory is refused without a word on whether its program started", async () => {
  const agent = await agentForTest({ args: ["--memory-budget-bytes", `${16 * MiB}`] });
  await using vm = await connect(agent.target);
  const refusal = (options) =>
    vm.spawn({ command: "cat", ...options }).then(
      () => undefined,
      (error) => error,
    );
  while (!(await refusal({})));
  // The agent's error does not say whether the program started. The client concludes "no", because it sent the start
  // only once.
  expect(await refusal({ args: many(8, () => "x".repeat(100_000)) })).toMatchObject({
    code: "QUOTA_EXCEEDED",
    message: expect.stringContaining("no memory for this request"),
    detail: { started: "no" },
  });
});

test.each([FRAMES, CONNECT])("a suspended caller's unread answers are evicted too on $name", async (wire) => {
  const { callerOn, log, workspace, usedBytes } = await agentWith(16 * MiB);
  writeFileSync(join(workspace, "file"), Buffer.alloc(4 * MiB));
  const idler = callerOn(wire);
  await idler.suspend();
  for (let count = 0; count < 5; count++) idler.send(read, idler.encode(read, { path: "file" }));
  await expect.poll(usedBytes).toBeGreaterThan(3 * MiB);
  const large = { path: "file", length: BigInt(4 * MiB) };
  await expect.poll(async () => (await callerOn(FRAMES).call(read, large)).error).toBeUndefined();
  // Check that an eviction freed the memory, and not the later timeout for a missed ping.
  expect(log.filter((line) => line.includes("connection-silent"))).toEqual([]);
  idler.close();
  await expect.poll(usedBytes).toBe(0);
});

test("file streams that nobody reads are eventually evicted for live work", async () => {
  const { callerOn, answer, workspace } = await agentWith(8 * MiB, "--silence-ms", "2000");
  writeFileSync(join(workspace, "file"), Buffer.alloc(4 * MiB));
  const idler = callerOn(GRPC);
  await Promise.all(many(100, () => idler.send(readStream, idler.encode(readStream, { path: "file" })).begun));
  const caller = callerOn(FRAMES);
  await expect.poll(async () => (await caller.call(exec, zeros(2 * MiB))).error).toBeUndefined();
  await answer(info, {});
});

test.each([
  { ...GRPC, headers: { "grpc-timeout": "597H" } },
  { ...GRPC, headers: { "grpc-timeout": "99999999H" } },
  { ...CONNECT, headers: { "connect-timeout-ms": "2147483648" } },
  { ...FRAMES, open: { timeoutMs: 2n ** 64n - 1n } },
  { ...JSON_HTTP1, headers: { "connect-timeout-ms": "9999999999" } },
])("a deadline may be long on $name (%#)", async (wire) => {
  const { callerOn, answer } = await agentWith(32 * MiB);
  const { record } = await answer(exec, { command: "sleep", args: ["0.1"] }, callerOn(wire));
  expect(record.status).toBe(Status.EXITED);
});

test.each([
  { ...GRPC, headers: { "grpc-timeout": "100m" } },
  { ...CONNECT, headers: { "connect-timeout-ms": "100" } },
  { ...FRAMES, open: { timeoutMs: 100n } },
])("a deadline ends a call that waits on $name", async (wire) => {
  const { callerOn, answer } = await agentWith(32 * MiB);
  await answer(spawn, { id: "x", command: "sleep", args: ["600"] });
  expect((await callerOn(wire).call(wait, { id: "x", waitMs: 600_000 })).error).toBe("the operation timed out");
});
