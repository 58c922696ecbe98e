import { createHash, randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { sh, sharedGateway } from "../../fixtures/gateway.ts";

const t = sharedGateway();
const writer = (id, query = "") => t.gateway.socket(id, `?readOnly=false${query}`);

test("binary frames are input, in order and with backpressure, until stdin_eof", async () => {
  const peer = await writer(await t.gateway.run({ argv: ["sha256sum"], stdin: true }));
  const input = randomBytes(4 << 20);
  for (let at = 0; at < input.length; at += 32_768) peer.socket.send(input.subarray(at, at + 32_768));
  peer.control({ kind: "stdin_eof" });
  expect(await peer.closed).toBe(1000);
  expect(peer.text).toBe(`${createHash("sha256").update(input).digest("hex")}  -\n`);
  expect(peer.frames.at(-1)).toMatchObject({ kind: "exit", exitCode: 0, sequence: 68 });
});

test("there is one writer, any number of observers, and leaving only detaches", async () => {
  const id = await t.gateway.run({ argv: ["cat"], stdin: true });
  const [first, observer, meddler] = [await writer(id), await t.gateway.socket(id), await t.gateway.socket(id)];
  expect(await (await writer(id)).closed).toBe(4409);
  meddler.socket.send(Buffer.from("no"));
  expect(await meddler.closed).toBe(4403);
  first.socket.send(Buffer.from("one"));
  await expect.poll(() => first.text).toBe("one");
  first.socket.send(Buffer.alloc(32_769));
  expect(await first.closed).toBe(1009);

  const second = await writer(id, "&after=2");
  second.socket.send(Buffer.from("two"));
  await expect.poll(() => second.text).toBe("etwo");
  second.control({ kind: "signal", signal: 2 });
  await observer.closed;
  expect(observer.text).toBe("onetwo");
  expect(observer.frames.at(-1)).toMatchObject({ kind: "exit", signal: "SIGINT" });
});

test("a terminal has its size, and can be resized", async () => {
  const id = await t.gateway.run({ argv: sh("stty size; read x; stty size"), terminal: { cols: 90, rows: 30 } });
  const peer = await writer(id);
  await expect.poll(() => peer.text).toBe("30 90\r\n");
  peer.control({ kind: "resize", rows: 40, cols: 120 });
  peer.socket.send(Buffer.from("\n"));
  await peer.closed;
  expect(peer.text).toBe("30 90\r\n\r\n40 120\r\n");
});

test("a frame that cannot be applied is answered, and the socket stays", async () => {
  const peer = await writer(await t.gateway.run({ argv: ["sleep", "600"] }));
  peer.socket.send("not JSON");
  peer.control({ kind: "signal", signal: 65 });
  peer.socket.send(Buffer.from("its input is not open"));
  peer.control({ kind: "resize", rows: 1, cols: 1 });
  const errors = () => peer.frames.flatMap(({ code }) => code ?? []);
  await expect.poll(errors).toEqual(["INVALID_ARGUMENT", "INVALID_ARGUMENT", "INVALID_STATE", "INVALID_STATE"]);
  peer.control({ kind: "signal", signal: 9 });
  expect(await peer.closed).toBe(1000);
  await expect(t.gateway.socket("unknown")).rejects.toThrow("404");
});

test("a request's env is masked in the stored log, and not in live output", async () => {
  const id = await t.gateway.run({ argv: ["cat"], stdin: true, env: { KEY: "opensesame" } });
  const live = await writer(id);
  live.socket.send(Buffer.from("opensesame open"));
  await expect.poll(() => live.text).toBe("opensesame open");
  const late = await t.gateway.socket(id);
  await expect.poll(() => late.text).toBe("********** open");
  live.socket.send(Buffer.from("sesame"));
  live.control({ kind: "stdin_eof" });
  await late.closed;
  expect(late.text).toBe("********** opensesame");
  expect((await t.gateway.log(id)).stdout).toBe("********** **********");
});

test("a writer is replaced by one with its key or with takeOver, and status frames tell of it", async () => {
  const id = await t.gateway.run({ argv: ["cat"], terminal: true });
  const observer = await t.gateway.socket(id, "?status=true");
  const status = (peer) => expect.poll(() => peer.frames.findLast(({ kind }) => kind === "status"));
  await status(observer).toEqual({
    kind: "status",
    reachable: true,
    hasWriter: false,
    inputBytes: 0,
    size: { cols: 80, rows: 24 },
  });
  const first = await writer(id, "&writerKey=one");
  expect(await (await writer(id, "&writerKey=two")).closed).toBe(4409);
  const second = await writer(id, "&writerKey=one");
  expect(await first.closed).toBe(4410);
  const third = await writer(id, "&takeOver=true&status=true");
  expect(await second.closed).toBe(4410);
  third.socket.send(Buffer.from("abc"));
  third.control({ kind: "resize", cols: 100, rows: 30 });
  await status(third).toMatchObject({ inputBytes: 3 });
  await status(observer).toMatchObject({ hasWriter: true, size: { cols: 100, rows: 30 } });
  third.socket.close();
  await status(observer).toMatchObject({ hasWriter: false });
});

test.for([
  ["a screen", "echo plain", "screen", "plain"],
  ["the masked log, if it holds a secret", "echo $KEY", "output", "********"],
  ["no part of a secret that is only begun", "printf 'so far: hunter'", "output", "so far: "],
])("with screen=true, a terminal begins with %s", async ([, line, kind, text]) => {
  const id = await t.gateway.run({ argv: sh(`${line}; read x`), terminal: true, secretEnv: { KEY: "hunter2!" } });
  await expect.poll(async () => (await t.gateway.record(id)).outputBytes).toBeGreaterThan(0);
  const peer = await t.gateway.socket(id, "?screen=true");
  await expect.poll(() => peer.frames[1]?.kind).toBe(kind);
  expect(atob(peer.frames[1].data_base64)).toContain(text);
  expect(peer.frames.map((frame) => atob(frame.data_base64 ?? "")).join("")).not.toContain("hunt");
  await expect.poll(() => peer.frames.at(-1).sequence).toBeGreaterThanOrEqual(peer.frames[0].historyEnd);
});
