import * as fs from "node:fs";
import { join } from "node:path";
import { create, toJson } from "@bufbuild/protobuf";
import { BatchRequestSchema, DEFAULT_LIMITS, ErrorCode, FileService, ReadResponseSchema } from "@guestwire/protocol";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { Budget } from "../memory/budget.ts";
import { SharedMemory } from "../memory/shared-memory.ts";
import { Files } from "./files.ts";

/**
 * The fast path makes a table of system calls, with a row for each file. A test can set `acting` to intercept the table
 * that reads or creates the files. The earlier table, which only stats them, is not intercepted. `single` counts the
 * system calls that are made outside any table.
 */
const trips = vi.hoisted(() => ({ acting: undefined, single: 0 }));
vi.mock("../../../packages/foundations/linux/src/file-rows.ts", async (original) => {
  const real = await original();
  const makeCallsForEach = (rows, calls, user) =>
    trips.acting && rows > 0 && calls.length > 1
      ? trips.acting(
          rows,
          calls,
          (someRows = rows, some = calls) => real.makeCallsForEach(someRows, some, user),
          real.rowCall,
        )
      : real.makeCallsForEach(rows, calls, user);
  return { ...real, makeCallsForEach };
});
vi.mock("@guestwire/linux", async (original) => {
  const linux = await original();
  const makeCalls = (calls, ...rest) => {
    trips.single += calls.length;
    return linux.makeCalls(calls, ...rest);
  };
  return { ...linux, makeCalls };
});
afterEach(() => {
  Object.assign(trips, { acting: undefined, single: 0 });
  vi.restoreAllMocks();
});

function start(workspace = folderForTest(), memory = new SharedMemory()) {
  const context = {
    budget: new Budget(1 << 24),
    memory,
    defaults: { workspace, user: "" },
    limits: DEFAULT_LIMITS,
    instanceId: "this",
  };
  const files = new Files(context, { require: () => {} }, undefined);
  const batch = async (method, requests) => {
    const calls = requests.map((value) => ({ kind: { case: method, value } }));
    return (await files.batch(create(BatchRequestSchema, { calls }))).results.map(({ kind }) => kind?.value ?? "made");
  };
  const alone = (method, request) => files[method](create(FileService.method[method].input, request));
  const contents = () =>
    Object.fromEntries(fs.readdirSync(workspace).map((name) => [name, fs.readFileSync(join(workspace, name), "utf8")]));
  return { context, files, batch, alone, contents, workspace, memory, at: (name) => join(workspace, name) };
}
const write = (path, more = {}) => ({ path, id: `id-${path}`, data: Buffer.from(path), ...more });
const failure = (code) => ({ message: expect.any(String), detail: expect.objectContaining({ code }) });
/** Moves the clock forward by a second, because the fast path does not read a file that has only just been written. */
const ageFiles = () => vi.spyOn(Date, "now").mockReturnValue(Date.now() + 1000);

test("new files take no call of their own, get their modes and times, and are not written again by a repeat", async () => {
  const { batch, contents, at, memory, workspace } = start();
  const names = Array.from({ length: 300 }, (_, index) => `${index}`);
  const special = write("é", {
    id: "special",
    mode: 0o4767,
    modifiedAt: { seconds: -5n, nanos: 7 },
    data: new Uint8Array(),
  });
  const writes = [...names.map((name) => write(name)), special];
  const descriptors = fs.readdirSync("/proc/self/fd").length;
  expect(await batch("write", writes)).toEqual(writes.map(() => "made"));
  expect([trips.single, memory.values.keys(""), fs.readdirSync("/proc/self/fd").length]).toEqual([0, [], descriptors]);
  expect(contents()).toEqual({ ...Object.fromEntries(names.map((name) => [name, name])), é: "" });
  expect(fs.statSync(at("é"), { bigint: true })).toMatchObject({ mode: 0o104767n, mtimeNs: -4_999_999_993n });
  expect(fs.statSync(at("0")).mode).toBe(0o100644);
  expect(fs.statSync(at("0")).mtimeMs).toBeGreaterThanOrEqual(fs.statSync(workspace).birthtimeMs);

  for (const name of fs.readdirSync(workspace)) fs.rmSync(at(name));
  expect(await batch("write", writes)).toEqual(writes.map(() => "made"));
  expect(contents()).toEqual({});
});

test("relative paths follow a workspace that was changed after the agent started", async () => {
  const { context, batch, contents } = start();
  const workspace = folderForTest();
  context.defaults = { workspace, user: "" };
  expect(await batch("write", [write("a"), write("b")])).toEqual(["made", "made"]);
  expect([fs.readdirSync(workspace).sort(), contents()]).toEqual([["a", "b"], {}]);
});

test("an unusual write in a batch has the same effect as it has alone", async () => {
  const { batch, contents, at } = start();
  for (const name of ["old", "kept"]) fs.writeFileSync(at(name), "before", { mode: 0o600 });
  fs.symlinkSync("target", at("link"));
  const cases = [
    [write("new"), "made"],
    [write("old"), "made"],
    [write("link"), "made"],
    [write("kept", { exclusive: true }), failure(ErrorCode.ALREADY_EXISTS)],
    [write("new", { id: "again", exclusive: true }), failure(ErrorCode.ALREADY_EXISTS)],
    [write("no/folder", { id: "a" }), failure(ErrorCode.NOT_FOUND)],
    [write("slash/", { id: "b" }), failure(ErrorCode.IO_FAILED)],
    [write("reused", { id: "id-new" }), failure(ErrorCode.INVALID_ARGUMENT)],
    [write("mode", { mode: 0o10000 }), failure(ErrorCode.INVALID_ARGUMENT)],
    [write("id", { id: "-" }), failure(ErrorCode.INVALID_ARGUMENT)],
    [write("restarted", { instanceId: "another" }), failure(ErrorCode.INTERRUPTED)],
    [write("unfinished", { more: true }), "made"],
  ];
  expect(
    await batch(
      "write",
      cases.map(([request]) => request),
    ),
  ).toEqual(cases.map(([, result]) => result));
  expect(contents()).toEqual({ new: "new", old: "old", link: "link", target: "link", kept: "before" });
  expect(fs.statSync(at("old")).mode).toBe(0o100600);
});

test.runIf(process.getuid() === 0)("each call has its own user's rights", async () => {
  const { batch, at, workspace } = start(fs.mkdtempSync("/dev/shm/guestwire-test-"));
  onTestFinished(() => fs.rmSync(workspace, { recursive: true }));
  fs.chmodSync(workspace, 0o777);
  fs.mkdirSync(at("closed"), 0o755);
  const [user, denied] = ["61234", failure(ErrorCode.PERMISSION_DENIED)];
  const writes = [
    write("a", { user }),
    write("closed/b", { id: "b", user }),
    write("c", { user: "61235", mode: 0o600 }),
  ];
  expect(await batch("write", writes)).toEqual(["made", denied, "made"]);
  expect(["a", "c"].map((name) => fs.statSync(at(name)).uid)).toEqual([61234, 61235]);
  ageFiles();
  const reads = ["a", "c"].map((path) => ({ path, user, length: 9n }));
  expect(await batch("read", reads)).toEqual([expect.objectContaining({ eof: true }), denied]);
});

test("a repeat that comes while the files are being created waits, and writes none again", async () => {
  const { batch, alone, contents, at } = start();
  let repeats;
  trips.acting = async (_rows, _calls, make) => {
    trips.acting = undefined;
    const results = await make();
    for (const name of ["a", "b"]) fs.rmSync(at(name));
    repeats = Promise.all([batch("write", [write("a")]), alone("write", write("b")).catch(({ code }) => code)]);
    // This write takes long enough that the repeats would have been made by now, if they were not waiting.
    await alone("write", write("c"));
    return results;
  };
  expect(await batch("write", [write("a"), write("b")])).toEqual(["made", "made"]);
  // The repeat outside a batch gets EXPIRED. Its answer must describe the file, and a batch's write stores no
  // description.
  expect([await repeats, contents()]).toEqual([[["made"], "EXPIRED"], { c: "c" }]);
});

test.each(["before", "after"])(
  "a kill after any call writes no file twice, though they are removed %s the takeover",
  async (when) => {
    const writes = ["a", "b", "c"].map((name) => write(name));
    const doubts = [];
    for (let [made, total] = [0, Infinity]; made <= total; made++) {
      const first = start();
      await new Promise((killed) => {
        trips.acting = async (_rows, calls, make, rowCall) => {
          total = calls.length;
          // Simulate a kill after `made` system calls for the second file, by inserting a comparison that fails only in
          // that file's row. The third file's row is not run at all.
          const [compare] = rowCall.requireStatus(undefined).at(-1);
          const stop = [compare, Uint8Array.of(0), [Uint8Array.of(0), Uint8Array.of(1)], 0, 1];
          await make(2, calls.toSpliced(made, 0, stop));
          return new Promise(killed);
        };
        first.batch("write", writes);
      });
      trips.acting = undefined;
      const created = first.contents();
      expect([{ a: "a" }, { a: "a", b: "b" }]).toContainEqual(created);
      const remove = () => Object.keys(created).map((name) => fs.rmSync(first.at(name)));

      if (when === "before") remove();
      const next = start(first.workspace, new SharedMemory(first.memory.files));
      await next.files.recover().then(() => next.files.stop());
      if (when === "after") remove();
      const [a, b, c] = await next.batch("write", writes);
      if (b !== "made") doubts.push([b.message, "b" in created]);
      expect([a, c, next.memory.values.keys("")]).toEqual(["made", "made", []]);
      expect(next.contents()).toEqual(created.b || b !== "made" ? { c: "c" } : { b: "b", c: "c" });
    }
    // Only two kills leave the outcome unknown: one just before the call that links the file into place, and one during
    // that call if the file is removed before the takeover.
    const doubt = expect.stringContaining("may have been made");
    expect(doubts).toEqual(
      when === "after"
        ? [[doubt, false]]
        : [
            [doubt, false],
            [doubt, true],
          ],
    );
  },
);

test("whole files are read with no call of their own, and each read is answered as it is alone", async () => {
  const { batch, alone, at } = start();
  for (const [name, content] of Object.entries({ a: "first", é: "second", empty: "" }))
    fs.writeFileSync(at(name), content);
  fs.symlinkSync("a", at("link"));
  ageFiles();
  const expectSame = async (reads, results) => {
    const whole = (answer) => toJson(ReadResponseSchema, create(ReadResponseSchema, answer));
    expect(results.map(whole)).toEqual((await Promise.all(reads.map((read) => alone("read", read)))).map(whole));
  };
  const plain = ["a", "é", "link"].map((path) => ({ path, length: 7n }));
  const results = await batch("read", plain);
  expect(trips.single).toBe(0);
  await expectSame(plain, results);

  const unusual = [
    ...[0n, 4n, 5n].map((length) => ({ path: "a", length })),
    { path: "a", length: 9n, offset: 1n },
    { path: "empty", length: 9n },
  ];
  await expectSame(unusual, await batch("read", unusual));
  expect(
    await batch(
      "read",
      ["/proc/version", ".", "/dev/zero", "missing"].map((path) => ({ path, length: 999n })),
    ),
  ).toEqual([
    expect.objectContaining({ data: fs.readFileSync("/proc/version"), version: "" }),
    failure(ErrorCode.IO_FAILED),
    failure(ErrorCode.IO_FAILED),
    failure(ErrorCode.NOT_FOUND),
  ]);
});

test.each([
  ["grows", (path) => fs.appendFileSync(path, "er"), { size: 5n }],
  ["gets another time", (path) => fs.utimesSync(path, 1, 1), { modifiedAt: { seconds: 1n, nanos: 0 } }],
])("a file that %s between its stat and its read is read again", async (_, change, file) => {
  const { batch, at } = start();
  fs.writeFileSync(at("a"), "old");
  ageFiles();
  trips.acting = (_rows, _calls, make) => {
    change(at("a"));
    return make();
  };
  const [read] = await batch("read", [{ path: "a", length: 9n }]);
  expect(read).toMatchObject({ data: fs.readFileSync(at("a")), file });
});
