// These tests kill each kind of file change after each of its system calls in turn, and do the same to the recovery
// that follows. A kill is simulated by a call that never returns. Storing a call's result counts as a call of its own,
// so the tests also cover a kill between a call and the record of its result.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { DEFAULT_LIMITS, FileService } from "@guestwire/protocol";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterAll, afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Budget } from "../memory/budget.ts";
import { SharedMemory } from "../memory/shared-memory.ts";
import { lockQueues } from "./file-locks.ts";
import { Files } from "./files.ts";

const life = vi.hoisted(() => ({ callsLeft: Infinity, onKill: () => {} }));
vi.mock("@guestwire/linux", async (original) => {
  const linux = await original();
  const makeCalls = async (calls, ...rest) => {
    if (calls.length < life.callsLeft) {
      life.callsLeft -= calls.length;
      return linux.makeCalls(calls, ...rest);
    }
    await linux.makeCalls(calls.slice(0, life.callsLeft), ...rest);
    return new Promise(life.onKill);
  };
  return { ...linux, makeCalls };
});
vi.mock("../log.ts", () => ({ log: () => {} }));

beforeEach(() => {
  vi.useFakeTimers({ toFake: ["setInterval", "setTimeout"] });
  // The recovery uses the uptime to tell which writes came after the kill, so it must look like a process that has just
  // started.
  vi.spyOn(process, "uptime").mockReturnValue(0);
});
afterEach(() => void vi.useRealTimers().restoreAllMocks());

const elsewhere = fs.mkdtempSync("/dev/shm/guestwire-test-");
afterAll(() => fs.rmSync(elsewhere, { recursive: true }));
const THEN = { seconds: 1000n };
const data = Buffer.from("new");
/** The new text contains the old, so a wrongly repeated edit would succeed and show in the file. */
const EDIT = { old: Buffer.from("e"), new: Buffer.from("ew") };

/**
 * `before` and `after` describe the workspace in the form that `snapshot` returns. A name that begins with "/" is on
 * another file system.
 */
const CHANGES = {
  "a new file": { before: {}, call: ["write", { data, exclusive: true, sync: true }], after: { a: "new" } },
  "a replaced file": { before: { a: "old" }, call: ["write", { data }], after: { a: "new" } },
  "a copy into a file": {
    before: { a: "the old content", b: "=a" },
    call: ["write", { data, modifiedAt: THEN }],
    after: { a: "new (then)", b: "=a" },
  },
  "an append": { before: { a: "n" }, call: ["write", { data: data.subarray(1), append: true }], after: { a: "new" } },
  "an append to a given version": {
    before: { a: "n" },
    call: ["write", { data: data.subarray(1), append: true, ifVersion: "the present one" }],
    after: { a: "new" },
  },
  "an append that creates": { before: {}, call: ["write", { data, append: true }], after: { a: "new" } },
  "an edit": { before: { a: "ne" }, call: ["edit", EDIT], after: { a: "new" } },
  "an edit in place": { before: { a: "ne", b: "=a" }, call: ["edit", EDIT], after: { a: "new", b: "=a" } },
  "a directory": { before: {}, call: ["makeDirectory", { mode: 0o777 }], after: { a: "/ (open)" } },
  "a new link": { before: {}, call: ["makeSymlink", { target: "x", modifiedAt: THEN }], after: { a: ">x (then)" } },
  "a replaced link": { before: { a: ">y" }, call: ["makeSymlink", { target: "x" }], after: { a: ">x" } },
  attributes: {
    before: { a: "old" },
    call: ["setAttributes", { mode: 0o777, modifiedAt: THEN }],
    after: { a: "old (open) (then)" },
  },
  "a move": { before: { a: "old" }, call: ["move", { destination: "b" }], after: { b: "old" } },
  "a removal": { before: { a: "old" }, call: ["remove", {}], after: {} },
  "the removal of a tree": { before: { a: "/", "a/b": "1" }, call: ["remove", { recursive: true }], after: {} },
  ...(fs.statSync(elsewhere).dev !== fs.statSync(tmpdir()).dev && {
    "a move to another file system": {
      before: { a: "/", "a/b": "1" },
      call: ["move", { destination: `${elsewhere}/a` }],
      after: { "/a": "/", "/a/b": "1" },
    },
  }),
};

function arrange(workspace, entries) {
  for (const folder of [workspace, elsewhere])
    for (const name of fs.readdirSync(folder))
      if (!name.startsWith(".guestwire-")) fs.rmSync(join(folder, name), { recursive: true });
  for (const [name, what] of Object.entries(entries)) {
    const path = join(workspace, name);
    if (what === "/") fs.mkdirSync(path, 0o755);
    else if (what[0] === ">") fs.symlinkSync(what.slice(1), path);
    else if (what[0] === "=") fs.linkSync(join(workspace, what.slice(1)), path);
    else fs.writeFileSync(path, what, { mode: 0o644 });
  }
}

function snapshot(workspace) {
  const entries = {};
  const names = new Map();
  for (const [folder, prefix] of [
    [workspace, ""],
    [elsewhere, "/"],
  ]) {
    for (const name of fs.readdirSync(folder, { recursive: true }).sort()) {
      const path = join(folder, name);
      const found = fs.lstatSync(path);
      const link = found.isSymbolicLink();
      const content = link ? `>${fs.readlinkSync(path)}` : found.isFile() ? fs.readFileSync(path, "utf8") : "/";
      const marks = (!link && found.mode & 0o002 ? " (open)" : "") + (found.mtimeMs === 1e6 ? " (then)" : "");
      entries[prefix + name] = names.get(prefix + found.ino) ?? content + marks;
      names.set(prefix + found.ino, `=${name}`);
    }
  }
  return entries;
}

/**
 * Runs `work`, and simulates a kill after `calls` system calls. Resolves with true if the work finished before that.
 */
function survives(calls, work) {
  return new Promise((resolve, reject) => {
    Object.assign(life, { callsLeft: calls, onKill: () => resolve(false) });
    work().then(() => resolve(true), reject);
  }).finally(() => Object.assign(life, { callsLeft: Infinity }));
}

describe.each(Object.entries(CHANGES))("%s", (_, { before, call: [method, fields], after }) => {
  const schema = FileService.method[method].input;

  /**
   * Kills the change after 0 system calls, then after 1, and so on. After each kill it yields a function that runs the
   * recovery. That function resolves with another one, which repeats the change.
   */
  async function* kills(workspace) {
    const memory = new SharedMemory(new SharedMemory().files);
    const nextProcess = async () => {
      // A new process would not inherit the file locks that the killed one held.
      lockQueues.clear();
      const budget = new Budget(1 << 24);
      const defaults = { workspace, user: "" };
      return new Files({ budget, memory, defaults, limits: DEFAULT_LIMITS, instanceId: "this" }, undefined);
    };
    for (let calls = 0; ; calls++) {
      const request = create(schema, { ...fields, path: "a", id: `id-${calls}` });
      arrange(workspace, before);
      const first = await nextProcess();
      if (fields.ifVersion)
        request.ifVersion = (await first.stat(create(FileService.method.stat.input, { path: "a" }))).version;
      if (await survives(calls, () => first[method](request))) return expect(calls).toBeGreaterThan(3);
      yield async (step) => {
        for (let more = step; ; more += step) {
          const files = await nextProcess();
          if (!(await survives(more, () => files.recover().then(() => files.stop())))) continue;
          expect(memory.values.keys("")).toEqual([]);
          return () => files[method](request);
        }
      };
    }
  }

  test("is made once, its repeat is answered, and nothing is left behind", async () => {
    const workspace = folderForTest();
    let doubts = 0;
    for await (const recover of kills(workspace)) {
      const repeat = await recover(5);
      const recovered = snapshot(workspace);
      if (method !== "remove" && method !== "setAttributes") expect([before, after]).toContainEqual(recovered);
      // If the change was made, undo it as another program might. A repeat that wrongly made it again would then show.
      const made = JSON.stringify(recovered) === JSON.stringify(after);
      if (made) arrange(workspace, before);
      const answer = await repeat().catch((error) => error);
      if (answer instanceof Error) {
        expect([answer.code, answer.message, made]).toEqual([
          "INTERRUPTED",
          expect.stringContaining("may have been"),
          false,
        ]);
        doubts++;
      } else {
        expect(answer).toMatchObject(["write", "edit"].includes(method) ? { file: { name: "a", size: 3n } } : {});
        if (method === "edit") expect(answer.replaced).toBe(1);
      }
      expect(snapshot(workspace)).toEqual(made || answer instanceof Error ? before : after);
    }
    // A change that creates a path has one kill whose outcome is unknown: the one just before the creating call. The
    // recovery cannot tell it from a kill during that call, after which a program removed the new path.
    expect(doubts).toBe(before.a ? 0 : 1);
  });

  if (before.b && method === "write")
    test("is not finished over what a program has written since the next process began", async () => {
      const workspace = folderForTest();
      for await (const recover of kills(workspace)) {
        if (fs.readFileSync(join(workspace, "a"), "utf8") !== "new old content") continue;
        vi.spyOn(process, "uptime").mockReturnValue(0.5);
        fs.writeFileSync(join(workspace, "a"), "later");
        const repeat = await recover(Infinity);
        await expect(repeat()).rejects.toMatchObject({ code: "INTERRUPTED" });
        return expect(snapshot(workspace)).toEqual({ a: "later", b: "=a" });
      }
      expect.unreachable("no kill came during the copy");
    });

  // The next test skips copies into an existing file and moves between file systems. A reader can see those half done,
  // so they count as made only once the recovery has finished them.
  if (before.b || fields.destination?.startsWith("/")) return;

  test("is not made again if a program undoes it before the takeover", async () => {
    const workspace = folderForTest();
    const outcomes = [];
    for await (const recover of kills(workspace)) {
      const made = JSON.stringify(snapshot(workspace)) === JSON.stringify(after);
      if (made) {
        // Wait for the next tick of the kernel's coarse clock, so that undoing the change gives the files a later
        // timestamp.
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 11);
        arrange(workspace, before);
      }
      const repeat = await recover(Infinity);
      if (!made) continue;
      outcomes.push(
        await repeat().then(
          () => "answered",
          ({ code, message }) => `${code}: ${message}`,
        ),
      );
      expect(snapshot(workspace)).toEqual(before);
    }
    // Only a kill during the commit call itself can leave the outcome unknown.
    const [first, ...later] = outcomes;
    expect(first).toMatch(/^answered$|^INTERRUPTED: .* may have been made/);
    expect(later).toEqual(later.map(() => "answered"));
  });
});
