// Tests the code that parses and plays traces. The traces themselves are played when each client runs the client suite.
import { readdirSync, readFileSync } from "node:fs";
import { Code, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { ErrorCode, ErrorDetailSchema, ProcessService } from "@guestwire/protocol";
import { expect, onTestFinished, test } from "vitest";
import { loadRules } from "../../rules.ts";
import { startCallProxy } from "../proxy/index.ts";
import { ScriptedBackend } from "./backend.ts";
import { parseTraces } from "./format.ts";
import { traceCases } from "./index.ts";
import { Variables } from "./values.ts";

const folder = new URL("../../../traces/", import.meta.url);
const page = readFileSync(new URL("../../../../docs/traces.md", import.meta.url), "utf8");
const trace = (steps, more = {}) => ({ name: "one", about: "", rules: ["4.2"], steps, ...more });
const exec = { expect: "Exec", with: { id: "$id" } };

test("every trace in the folder is a client case, and names real rules", async () => {
  const names = readdirSync(folder).flatMap((file) =>
    JSON.parse(readFileSync(new URL(file, folder), "utf8")).map(
      ({ name }) => `client/trace/${file.replace(".json", "")}/${name}`,
    ),
  );
  expect(traceCases.map(({ name }) => name).sort()).toEqual(names.sort());
  const { texts } = await loadRules();
  expect(traceCases.flatMap(({ rules }) => rules).filter((rule) => !texts.has(rule))).toEqual([]);
});

test("the manual's example is one of the traces, and its table has every file", () => {
  const example = JSON.parse(/```json\n(.*?)```/s.exec(page)[1]);
  expect(JSON.parse(readFileSync(new URL("starts.json", folder), "utf8"))).toContainEqual(example);
  for (const file of readdirSync(folder)) expect(page).toContain(`| \`${file}\` |`);
});

test.each([
  [[{ wait: 1 }], /step 1: it needs one of the keys do, see/],
  [[{ cut: "connection", after: 3 }], /step 1: the key "after" is unknown/],
  [[{ expect: "Exce" }], /step 1: expect: .*"Exec".* received "Exce"/],
  [[{ expect: "Exec", with: { comand: "make" } }], /step 1: .*ExecRequest.*"comand" is unknown/],
  [[exec, { answer: "Exec", with: { record: { status: "DONE" } } }], /step 2: .*Status.*"DONE"/],
  [[exec, { answer: "Exec", with: { record: { id: "$di" } } }], /step 2: \$di has no value yet/],
  [[exec, { end: "Exec", status: "gone" }], /step 2: status: give an RPC status/],
  [[{ answer: "Exec", with: {} }], /step 1: no earlier step expects Exec/],
  [[{ expect: "Ack" }, { answer: "Ack", with: {} }], /step 2: the backend answers Ack by itself/],
  [[{ see: "exec", returns: {} }], /step 1: no "exec" is under way/],
  [[{ do: "exec" }, { do: "exec" }], /step 2: an earlier "exec" is still under way/],
  [[{ do: "exec" }, { see: "exec" }], /step 2: it needs "returns" or "fails"/],
  [[{ do: "exec" }], /no "see" step says how its "exec" ends/],
  [[], /steps: give at least one step/],
])("a wrong trace is refused with its place: %j", (steps, message) => {
  const parse = () => parseTraces("a.json", [trace(steps)]);
  expect(parse).toThrow(/^a\.json, trace one: /);
  expect(parse).toThrow(message);
});

test("two traces in a file may not have the same name", () => {
  expect(() => parseTraces("a.json", [trace([exec]), trace([exec])])).toThrow("an earlier trace has the same name");
});

test("a variable keeps its first value, which no other variable may have", () => {
  const variables = new Variables();
  expect(variables.compare({ id: "$id" }, { id: "" })).toMatchObject({ path: ".id" });
  expect(variables.compare({ id: "$id" }, { id: "x", other: 1 })).toBeUndefined();
  expect(variables.compare({ ids: ["$id"] }, { ids: ["y"] })).toMatchObject({ path: ".ids.0", actual: "y" });
  expect(variables.compare({ id: "$next" }, { id: "x" })).toMatchObject({ path: ".id" });
  expect(variables.fill({ record: { id: "$id" } })).toEqual({ record: { id: "x" } });
});

test("a number matches protobuf's string for it, and null demands absence", () => {
  const variables = new Variables();
  expect(variables.compare({ cursor: 3, tail: null }, { cursor: "3" })).toBeUndefined();
  expect(variables.compare({ cursor: 3 }, { cursor: "30" })).toMatchObject({ path: ".cursor" });
  expect(variables.compare({ tail: null }, { tail: {} })).toMatchObject({ path: ".tail" });
  expect(variables.compare({ ids: ["a"] }, { ids: ["a", "b"] })).toMatchObject({ path: ".ids" });
});

// None of the three clients speaks gRPC, but a fourth may.
test("the scripted backend speaks gRPC", async () => {
  const proxy = await startCallProxy("http://127.0.0.1:1", undefined);
  onTestFinished(() => proxy.close());
  const backend = new ScriptedBackend(proxy);
  const client = createClient(ProcessService, createGrpcTransport({ baseUrl: proxy.target }));
  const take = (method) => backend.take(method, AbortSignal.timeout(30_000));

  const signal = client.signal({ id: "job" });
  await backend.answer(await take("Signal"), { delivered: true }, false);
  expect(await signal).toMatchObject({ delivered: true });

  const get = client.get({ id: "job" }).catch((error) => error);
  backend.end(await take("Get"), undefined, { code: "ERROR_CODE_EXPIRED" });
  expect((await get).findDetails(ErrorDetailSchema)).toMatchObject([{ code: ErrorCode.EXPIRED }]);

  const events = client.stream({ cursor: 3n })[Symbol.asyncIterator]();
  const first = events.next();
  const stream = await take("Stream");
  expect(stream.fields).toMatchObject({ cursor: "3" });
  await backend.answer(stream, { heartbeat: {} }, false);
  expect((await first).value.kind.case).toBe("heartbeat");
  backend.end(stream, "unavailable", undefined);
  await expect(events.next()).rejects.toMatchObject({ code: Code.Unavailable });
});
