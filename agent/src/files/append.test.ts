// Tests appends that are written in several pieces, that are cut short, or that fail. takeover.test.ts appends only a
// few bytes, so it cannot cover these.
import * as fs from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { fileCall } from "@guestwire/linux";
import { DEFAULT_LIMITS, WriteRequestSchema } from "@guestwire/protocol";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterEach, expect, test, vi } from "vitest";
import { Budget } from "../memory/budget.ts";
import { SharedMemory } from "../memory/shared-memory.ts";
import { lockQueues } from "./file-locks.ts";
import { Files } from "./files.ts";
import { FAILED } from "./path-access.ts";

const kernel = vi.hoisted(() => ({ intercept: undefined }));
vi.mock("@guestwire/linux", async (original) => {
  const linux = await original();
  const makeCalls = (calls, ...rest) =>
    kernel.intercept?.(calls, (some) => linux.makeCalls(some, ...rest)) ?? linux.makeCalls(calls, ...rest);
  return { ...linux, makeCalls };
});
vi.mock("../log.ts", () => ({ log: () => {} }));
afterEach(() => void Object.assign(kernel, { intercept: undefined }));

const MiB = 1024 * 1024;
const [WRITE] = fileCall.write(0, new Uint8Array(), 0);
const [SET_SIZE] = fileCall.setSize(0, 0);
const OLD = "-".repeat(512);
const CONTENT = `${"a".repeat(MiB)}${"b".repeat(MiB)}end`;
/** Abbreviates each run of one letter as the letter and its count, so that a failure is readable. */
const runsOf = (text) => text.replace(/-+|a+|b+/g, (run) => `[${run[0]}${run.length}]`);

function start() {
  const workspace = folderForTest();
  const path = join(workspace, "log");
  fs.writeFileSync(path, OLD);
  const memory = new SharedMemory(new SharedMemory().files);
  const request = create(WriteRequestSchema, { id: "id", path, data: Buffer.from(CONTENT), append: true });
  const appendInNewProcess = async () => {
    lockQueues.clear();
    const context = { budget: new Budget(16 * MiB), memory, defaults: { workspace, user: "" }, limits: DEFAULT_LIMITS };
    const files = new Files(context, undefined);
    await files.recover();
    return files.write(request);
  };
  const expectFile = (text) =>
    expect([runsOf(fs.readFileSync(path, "utf8")), fs.readdirSync(workspace)]).toEqual([runsOf(text), ["log"]]);
  return { path, appendInNewProcess, expectFile };
}

/**
 * Intercepts the list of system calls that writes the append's `nth` piece, and runs `instead` in its place. `instead`
 * also gets the index of the write in that list.
 */
function atPiece(nth, instead) {
  let pieces = 0;
  kernel.intercept = (calls, make) => {
    const at = calls.findIndex(([kind]) => kind === WRITE);
    // A write at index 0 is not counted. That one stages the content, and is the only call in its list.
    return at > 0 && ++pieces === nth ? instead(calls, at, make) : undefined;
  };
}

/**
 * Simulates a kill during an append, after `bytes` of its `nth` piece were written. `isStored` says whether the write's
 * result was stored before the kill.
 */
function killedAt(nth, bytes, isStored, append) {
  return new Promise((killed) => {
    atPiece(nth, async (calls, at, make) => {
      const [, fd, piece] = calls[at];
      await make([
        ...calls.slice(0, at),
        fileCall.write(fd, piece.subarray(0, bytes), 0),
        ...(isStored ? [calls[at + 1]] : []),
      ]);
      return new Promise(() => killed());
    });
    append();
  });
}

test.each([
  [1, 0, false],
  [1, 1, true],
  [1, 4096, false],
  [2, 0, false],
  [2, MiB, false],
  [3, 3, false],
  [3, 3, true],
])(
  "a kill in piece %i, after %i of its bytes, leaves the content there once (stored: %s)",
  async (nth, bytes, isStored) => {
    const { appendInNewProcess, expectFile } = start();
    await killedAt(nth, bytes, isStored, appendInNewProcess);
    expect((await appendInNewProcess()).file.size).toBe(BigInt(OLD.length + CONTENT.length));
    expectFile(OLD + CONTENT);
  },
);

test("what a program appends while no process serves is kept, and the answer's version does not match the file", async () => {
  const { path, appendInNewProcess, expectFile } = start();
  await killedAt(1, MiB, false, appendInNewProcess);
  fs.appendFileSync(path, "!");
  expect((await appendInNewProcess()).version).toMatch(/overtaken$/);
  expectFile(`${OLD}${CONTENT.slice(0, MiB)}!${CONTENT.slice(MiB)}`);
});

test("a program's bytes are not taken for the append's own", async () => {
  const { path, appendInNewProcess, expectFile } = start();
  await killedAt(1, 0, false, appendInNewProcess);
  fs.appendFileSync(path, "a");
  await expect(appendInNewProcess()).rejects.toThrow("may have been made");
  expectFile(`${OLD}a`);
});

test("a failure rolls back the earlier pieces", async () => {
  const { appendInNewProcess, expectFile } = start();
  atPiece(3, async () => [FAILED.ENOSPC]);
  await expect(appendInNewProcess()).rejects.toMatchObject({ facts: { errno: "ENOSPC" } });
  expectFile(OLD);
});

test("the next process finishes a rollback that a kill interrupted", async () => {
  const { appendInNewProcess, expectFile } = start();
  await new Promise((killed) => {
    atPiece(2, async () => {
      kernel.intercept = (calls) =>
        calls.some(([kind]) => kind === SET_SIZE) ? new Promise(() => killed()) : undefined;
      return [FAILED.ENOSPC];
    });
    appendInNewProcess();
  });
  kernel.intercept = undefined;
  await appendInNewProcess();
  expectFile(OLD + CONTENT);
});

test("a failure cuts off nothing that a program has appended since, and says what is left", async () => {
  const { path, appendInNewProcess, expectFile } = start();
  atPiece(2, async () => {
    fs.appendFileSync(path, "!");
    return [FAILED.ENOSPC];
  });
  await expect(appendInNewProcess()).rejects.toThrow(`the first ${MiB} bytes were added`);
  expectFile(`${OLD}${CONTENT.slice(0, MiB)}!`);
});
