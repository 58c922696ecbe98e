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
