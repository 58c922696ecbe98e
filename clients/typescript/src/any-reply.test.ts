import { once } from "node:events";
import { createServer } from "node:http2";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { create, toBinary } from "@bufbuild/protobuf";
import * as proto from "@guestwire/protocol";
import { check, cuts, cutUp, messageOf } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { envelope } from "../fixtures/guest.ts";
import { connect, VMError } from "./index.ts";

const { ProcessService: processes, FileService: files, SystemService: system, TunnelService: tunnels } = proto;
const WORDS = { "*": ["", "a", "..", "\0\xff"], id: ["a"], status: [], record: [], exit: [], file: [], limits: [] };
const PLAIN_INFO = create(proto.InfoResponseSchema, {
  capabilities: ["exec", "attach", "resume", "files", "tunnel", "terminal", "detach", "stats"],
});
const RUNNING = { kind: { case: "record", value: { id: "a", status: proto.Status.RUNNING, ownerEpoch: 1 } } };

const follow = (child) => Promise.all([buffer(child.stdout), buffer(child.stderr), child.exit, child.result]);
const USES = [
  [system.method.info, (vm) => vm.refreshInfo()],
  [system.method.stats, (vm) => vm.stats()],
  [system.method.setDefaults, (vm) => vm.setDefaults({})],
  [processes.method.exec, (vm) => vm.exec({ id: "a", command: "x" })],
  [processes.method.spawn, (vm) => vm.spawn({ id: "a", command: "x", detached: true })],
  [processes.method.attach, (vm) => vm.spawn({ id: "a", command: "x", stdin: "in" }).then(follow)],
  [processes.method.attach, (vm) => vm.terminal({ id: "a", command: "x" }).then(buffer)],
  [processes.method.readOutput, (vm) => vm.executions.readOutput("a")],
  [processes.method.list, (vm) => vm.executions.list()],
  [processes.method.wait, (vm) => vm.executions.wait("a")],
  [processes.method.cancel, (vm) => vm.executions.cancel("a")],
  [files.method.stat, (vm) => vm.files.stat("a")],
  [files.method.listDirectory, (vm) => vm.files.list("a")],
  [files.method.find, (vm) => vm.files.find("a")],
  [files.method.find, (vm) => vm.files.glob("*")],
  [files.method.realPath, (vm) => vm.files.realpath("a")],
  [files.method.edit, (vm) => vm.files.edit("a", { old: "a", new: "b" })],
  [files.method.readStream, (vm) => vm.files.read("a")],
  [files.method.write, (vm) => vm.files.write("a", "text")],
  [tunnels.method.dial, (vm) => vm.dial(1).then((tunnel) => buffer(tunnel.readable))],
];

const anyError = fc
  .tuple(fc.constantFrom("unavailable", "internal", "", 7), messageOf(proto.ErrorDetailSchema, WORDS), fc.jsonValue())
  .chain(([code, detail, other]) => {
    const value = Buffer.from(toBinary(proto.ErrorDetailSchema, detail)).toString("base64");
    const details = (each) => [{ type: proto.ErrorDetailSchema.typeName, value: each }];
    return fc.constantFrom({ code, details: details(value) }, { code, message: other, details: details(other) }, other);
  });
const anyCase = fc.oneof(
  ...USES.map(([method], use) =>
    fc.record({
      use: fc.constant(use),
      info: fc.option(messageOf(proto.InfoResponseSchema, WORDS), { freq: 2 }),
      messages: fc.array(messageOf(method.output, WORDS), { minLength: 1, maxLength: 5 }),
      error: fc.option(anyError, { freq: 2, nil: undefined }),
      flaw: fc.option(fc.tuple(fc.nat(), fc.nat(255)), { freq: 2 }),
      places: cuts,
    }),
  ),
);

/** Returns the HTTP status, content type and body with which the backend answers the `nth` call of `method`. */
function answerOf(method, { messages, error, flaw }, nth) {
  const bytesOf = (message) => toBinary(method.output, create(method.output, message));
  const end = Buffer.from(envelope(Buffer.from(JSON.stringify({ error })))).fill(2, 0, 1);
  const all = method.output === proto.EventSchema && messages.length % 2 ? [RUNNING, ...messages] : messages;
  const [status, type, body] =
    method.methodKind !== "unary"
      ? [200, "connect+proto", Buffer.concat([...all.map(bytesOf).map((each) => envelope(each)), end])]
      : nth > 0 && error !== undefined
        ? [500, "json", Buffer.from(JSON.stringify(error))]
        : [200, "proto", Buffer.from(bytesOf(messages[nth % messages.length]))];
  if (flaw && body.length > 0) body[flaw[0] % body.length] = flaw[1];
  return [status, type, body];
}

test("whatever a backend answers, every call ends with a value or a VMError", async () => {
  let answer: (stream, path: string) => void;
  const server = createServer().on("stream", (stream, { ":path": path }) =>
    answer(
      stream.on("error", () => {}),
      path,
    ),
  );
  const socket = join(folderForTest(), "s");
  await once(server.listen(socket), "listening");
  onTestFinished(() => void server.close());
  const outcomes = new Set();
  await check(
    fc.asyncProperty(anyCase, async (given) => {
      const [method, use] = USES[given.use];
      let calls = -1;
      answer = (stream, path) => {
        const isInfo = path.endsWith("/Info") && (calls < 0 || method !== system.method.info);
        calls = Math.max(calls, 0);
        const info = { ...PLAIN_INFO, limits: given.info?.limits };
        const [status, type, body] = isInfo
          ? [200, "proto", Buffer.from(toBinary(proto.InfoResponseSchema, info))]
          : path.endsWith(`/${method.name}`) && calls < 3
            ? answerOf(method, given, calls++)
            : [403, "json", Buffer.from("{}")];
        stream.resume().respond({ ":status": status, "content-type": `application/${type}` });
        for (const piece of cutUp(body, given.places)) stream.write(piece);
        stream.end();
      };
      await connect(`unix:${socket}`, { waitMs: 0, reconnectMs: 100 })
        .then((vm) => use(vm).finally(() => vm.close()))
        .then(() => outcomes.add("a value"))
        .catch((error) => {
          if (!(error instanceof VMError)) throw error;
          expect(proto.errorCodes.all).toContain(error.code);
          outcomes.add(error.code);
        });
    }),
    400,
  );
  expect([...outcomes]).toEqual(expect.arrayContaining(["a value", "PROTOCOL_ERROR"]));
});
