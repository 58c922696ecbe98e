// Tests that the client does not trust the guest. Each backend here answers Info, and then misbehaves.
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { constants, createServer, type ServerHttp2Stream } from "node:http2";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import * as proto from "@guestwire/protocol";
import { describe, expect, onTestFinished, test } from "vitest";
import { envelope } from "../fixtures/guest.ts";
import { connect } from "./index.ts";

const MiB = 1024 * 1024;
const bytesOf = (schema, value) => toBinary(schema, create(schema, value));
const event = (name, value) => envelope(bytesOf(proto.EventSchema, { kind: { case: name, value } }));
const output = (cursor, data) => event("output", { stream: 1, cursor: BigInt(cursor), data: Buffer.from(data) });
const running = { id: "a", status: proto.Status.RUNNING, ownerEpoch: 1 };
const exited = { id: "a", status: proto.Status.EXITED, exit: { kind: { case: "code", value: 0 } } };
const unary = (stream) => stream.respond({ "content-type": "application/proto" }) ?? stream;
const events = (stream) => stream.respond({ "content-type": "application/connect+proto" }) ?? stream;

function flood(stream, next) {
  const progress = { bytes: 0 };
  const write = (error) => {
    if (error || stream.destroyed) return;
    const bytes = next(progress.bytes);
    progress.bytes += bytes.length;
    stream.write(bytes, write);
  };
  write();
  return progress;
}

async function backend(answer, options) {
  const dir = await mkdtemp(join(tmpdir(), "guestwire-untrusted-"));
  const info = bytesOf(proto.InfoResponseSchema, { capabilities: ["exec", "attach", "resume"] });
  const server = createServer().on("stream", (stream, headers) => {
    const method = headers[":path"].split("/").at(-1);
    stream.on("error", () => {}).resume();
    if (method === "Info") unary(stream).end(info);
    else if (method === "Ack" || method === "Cancel") unary(stream).end();
    else answer(stream, method);
  });
  await once(server.listen(join(dir, "s")), "listening");
  const vm = await connect(`unix:${dir}/s`, options);
  onTestFinished(async () => {
    await vm.close();
    server.close();
    await rm(dir, { recursive: true });
  });
  return vm;
}

describe("exec", () => {
  const result = (value) => (stream) => unary(stream).end(bytesOf(proto.ExecResponseSchema, value));
  test.each([
    ["an endless answer", (stream) => flood(unary(stream), () => Buffer.alloc(MiB)), "over the limit"],
    [
      "an endless error",
      (stream) => flood(stream.respond({ ":status": 500 }) ?? stream, () => Buffer.alloc(MiB)),
      "limit",
    ],
    ["bytes that are no message", (stream) => unary(stream).end(Buffer.alloc(99, 0xff)), "cannot be read"],
    ["a web page", (stream) => stream.respond({ "content-type": "text/html" }), "text/html"],
    ["a redirect", (stream) => stream.respond({ ":status": 302 }, { endStream: true }), "HTTP 302"],
    ["no record", result({}), "no record"],
    ["a success with no exit", result({ record: { status: proto.Status.EXITED } }), "has no exit"],
    ["an exit code past 255", result({ record: { ...exited, exit: { kind: { case: "code", value: 256 } } } }), "255"],
    ["a running record", result({ record: running }), "status was running"],
    ["less output than its record", result({ record: { ...exited, outputBytes: 3n } }), "0 of 3 bytes"],
    ["a time out of range", result({ record: { ...exited, createdAt: { seconds: 2n ** 62n } } }), "time"],
  ])("refuses %s", async (_, answer, words) => {
    const vm = await backend(answer);
    await expect(vm.exec({ command: "true", id: "a" })).rejects.toMatchObject({
      code: "PROTOCOL_ERROR",
      message: expect.stringContaining(words),
      detail: { executionId: "a", started: "unknown" },
    });
  });

  test.each([
    ["connection", (stream) => stream.session.destroy()],
    ["stream", (stream) => stream.destroy(new Error("reset"))],
  ])("does not take the part of an answer before a cut %s for all of it", async (_, cut) => {
    let calls = 0;
    const vm = await backend((stream) => {
      if (++calls > 1) return result({ record: exited, stdout: Buffer.from("whole") })(stream);
      unary(stream).write(bytesOf(proto.ExecResponseSchema, { record: exited }), () => cut(stream));
    });
    expect(Buffer.from((await vm.exec({ command: "true" })).stdout).toString()).toBe("whole");
  });

  test("gives up on a backend that answers Info and resets all else", async () => {
    const vm = await backend((stream) => stream.close(constants.NGHTTP2_INTERNAL_ERROR), { reconnectMs: 300 });
    await expect(vm.exec({ command: "true" })).rejects.toMatchObject({
      code: "UNAVAILABLE",
      detail: { started: "unknown" },
    });
  });
});

describe("a stream", () => {
  const record = event("record", running);
  test.each([
    ["a message of 4 GiB", [record, Buffer.from([0, 255, 255, 255, 255])], "limit"],
    ["a compressed message", [record, Buffer.from([1, 0, 0, 0, 0])], "flags 1"],
    ["skipped bytes", [record, output(5, "abc")], "cursor 2 when 0"],
    ["repeated bytes", [record, output(3, "abc"), output(3, "abc")], "cursor 0 when 3"],
    ["an end before all of the output", [record, event("end", { ...exited, outputBytes: 9n })], "cursor 0 of 9"],
    ["an end while running", [record, event("end", running)], "status was running"],
    ["output before the record", [output(3, "abc")], "did not begin"],
    ["a second record", [record, record], "one record"],
    ["another execution", [event("record", { ...running, id: "b" })], "another execution"],
  ])("refuses %s", async (_, messages, words) => {
    const vm = await backend((stream) => events(stream).write(Buffer.concat(messages)));
    await expect(vm.spawn({ command: "true", id: "a" }).then((child) => text(child.stdout))).rejects.toMatchObject({
      code: "PROTOCOL_ERROR",
      message: expect.stringContaining(words),
    });
  });

  test("that always closes before its end gives an error, never an exit", async () => {
    const end = Buffer.from([2, 0, 0, 0, 2, ...Buffer.from("{}")]);
    const vm = await backend((stream) => events(stream).end(Buffer.concat([record, end])), { reconnectMs: 300 });
    const child = await vm.spawn({ command: "true", id: "a" });
    await expect(child.exit).rejects.toMatchObject({ code: "UNAVAILABLE", detail: { started: "yes" } });
  });

  test("that is always replaced is redialled only a few times", async () => {
    const detail = bytesOf(proto.ErrorDetailSchema, { code: proto.ErrorCode.ABORTED });
    const details = [{ type: "guestwire.v1.ErrorDetail", value: Buffer.from(detail).toString("base64") }];
    const end = envelope(Buffer.from(JSON.stringify({ error: { code: "aborted", message: "replaced", details } })));
    end[0] = 2;
    let calls = 0;
    const vm = await backend((stream) => ++calls && events(stream).end(Buffer.concat([record, end])));
    await expect((await vm.spawn({ command: "true", id: "a" })).exit).rejects.toMatchObject({ code: "ABORTED" });
    expect(calls).toBe(4);
  });

  test("that ignores the window is held back by the transport", async () => {
    let progress: { bytes: number };
    let flooded: ServerHttp2Stream;
    const data = Buffer.alloc(MiB / 4);
    const vm = await backend((stream) => {
      let cursor = 0;
      flooded = stream;
      events(stream).write(record);
      progress = flood(stream, () => {
        cursor += data.length;
        return output(cursor, data);
      });
    });
    await vm.spawn({ command: "true", id: "a" });
    // Each round trip gives the flooding backend a chance to send more.
    for (let before = -1; before < progress.bytes && progress.bytes < 64 * MiB; ) {
      before = progress.bytes;
      for (let trip = 0; trip < 20; trip++) await vm.refreshInfo();
    }
    expect(flooded.destroyed).toBe(false);
    expect(progress.bytes).toBeLessThan(16 * MiB);
  });

  test("sends input again that the backend had no memory for", async () => {
    const writes = [];
    const vm = await backend(async (stream, method) => {
      if (method === "Attach") return stream.respond({ ":status": 505 }, { endStream: true });
      if (method === "Stream") return events(stream).write(event("record", { ...running, input: { limit: 100n } }));
      const { offset, data, eof } = fromBinary(proto.WriteInputRequestSchema, await buffer(stream));
      if (writes.push([offset, Buffer.from(data).toString()]) <= 2) {
        stream.respond({ ":status": 429, "content-type": "application/json" });
        return stream.end(JSON.stringify({ code: "resource_exhausted" }));
      }
      const input = { offset: offset + BigInt(data.length), limit: 100n, ended: eof };
      unary(stream).end(bytesOf(proto.WriteInputResponseSchema, { input }));
    });
    const child = await vm.spawn({ command: "cat", id: "a" });
    await new Blob(["abc"]).stream().pipeTo(child.stdin);
    expect(writes.slice(0, 3)).toEqual(Array(3).fill([0n, "abc"]));
  });

  test("falls back to Stream where Attach is refused", async () => {
    const methods = [];
    const vm = await backend((stream, method) => {
      methods.push(method);
      if (method === "Attach") stream.respond({ ":status": 505 }, { endStream: true });
      else events(stream).end(Buffer.concat([record, output(2, "hi"), event("end", exited)]));
    });
    for (const _ of [1, 2]) expect(await text((await vm.spawn({ command: "true", id: "a" })).stdout)).toBe("hi");
    expect(methods).toEqual(["Attach", "Stream", "Stream"]);
  });
});

describe("watch", () => {
  async function firstEvent(event) {
    const answer = bytesOf(proto.WatchResponseSchema, { cursor: "c", events: [{ cursor: "c", ...event }] });
    const vm = await backend((stream, method) => unary(stream).end(method === "Watch" ? answer : undefined));
    for await (const first of await vm.files.watch("/")) return first;
  }

  test("takes an event of an unknown type for an overflow, even with no path", async () => {
    expect(await firstEvent({ type: 99 })).toMatchObject({ type: "overflow", path: "." });
  });

  test.each([{ type: proto.FileEventType.OVERFLOW }, { type: 99, path: ".." }])(
    "refuses the event %j",
    async (event) => {
      await expect(firstEvent(event)).rejects.toMatchObject({ code: "PROTOCOL_ERROR" });
    },
  );
});

describe("list", () => {
  test("refuses millions of empty records before making them", async () => {
    const vm = await backend((stream) => unary(stream).end(Buffer.alloc(8 * MiB, Buffer.from([0x0a, 0]))));
    await expect(vm.executions.list()).rejects.toThrow("over 2000000 fields");
  });

  test("refuses endless pages", async () => {
    let page = 0;
    const records = [{ ...running, args: ["x".repeat(4 * MiB)] }];
    const vm = await backend((stream) =>
      unary(stream).end(bytesOf(proto.ListResponseSchema, { records, nextPageToken: String(++page) })),
    );
    await expect(vm.executions.list()).rejects.toThrow("had not ended");
  });
});
