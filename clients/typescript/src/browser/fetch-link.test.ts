// Tests that the browser client bounds what a backend can send, since connect-web has no limits of its own. Each
// backend here answers Info, and then misbehaves.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { create, toBinary } from "@bufbuild/protobuf";
import * as proto from "@guestwire/protocol";
import { expect, onTestFinished, test } from "vitest";
import { envelope } from "../../fixtures/guest.ts";
import { connect } from "./index.ts";

const MiB = 1024 * 1024;
const bytesOf = (schema, value) => toBinary(schema, create(schema, value));
const event = (name, value) => envelope(bytesOf(proto.EventSchema, { kind: { case: name, value } }));
const exited = { id: "a", status: proto.Status.EXITED, exit: { kind: { case: "code", value: 0 } } };
const unary = (response) => response.writeHead(200, { "content-type": "application/proto" });
const events = (response) => response.writeHead(200, { "content-type": "application/connect+proto" });
const record = event("record", { id: "a", status: proto.Status.RUNNING });

async function backend(answer) {
  const info = bytesOf(proto.InfoResponseSchema, { capabilities: ["exec", "resume"] });
  const server = createServer(({ url }, response) => {
    if (url.endsWith("/Info")) unary(response).end(info);
    else if (url.endsWith("/Ack")) unary(response).end();
    else answer(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const vm = await connect(`http://127.0.0.1:${server.address().port}`);
  onTestFinished(async () => {
    await vm.close();
    server.close().closeAllConnections();
  });
  return vm;
}

const get = (vm) => vm.executions.get("a");
const follow = (vm) => vm.spawn({ command: "true", id: "a" }).then((child) => text(child.stdout));

test.each([
  ["a huge answer", get, (response) => unary(response).write(Buffer.alloc(9 * MiB)), "over the limit"],
  ["millions of records", get, (response) => unary(response).end(Buffer.alloc(MiB, "\n\0")), "over 2000000 fields"],
  ["bytes that are no message", get, (response) => unary(response).end(Buffer.alloc(9, 0xff)), "cannot be read"],
  ["a message of 4 GiB", follow, (response) => events(response).write(Buffer.from([0, 255, 255, 255, 255])), "limit"],
])("refuses %s", async (_, use, answer, words) => {
  const refusal = { code: "PROTOCOL_ERROR", message: expect.stringContaining(words) };
  await expect(use(await backend(answer))).rejects.toMatchObject(refusal);
});

test("a cut answer is asked for again", async () => {
  let calls = 0;
  const vm = await backend((response) => {
    const answer = bytesOf(proto.GetResponseSchema, { record: { ...exited, pid: ++calls } });
    unary(response).write(answer, () => (calls > 1 ? response.end() : response.destroy()));
  });
  expect(await get(vm)).toMatchObject({ pid: 2 });
});

test("a stream that stops inside a message goes on from the last byte", async () => {
  const output = (data) => event("output", { stream: 1, cursor: 5n, data: Buffer.from(data) });
  const bodies = [
    [record, output("whole").subarray(0, -2)],
    [record, output("le"), event("end", exited)],
  ];
  expect(await follow(await backend((response) => events(response).end(Buffer.concat(bodies.shift()))))).toBe("whole");
});
