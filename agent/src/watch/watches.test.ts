// Tests of the conditions that a caller cannot cause from outside. The files and the kernel's events are real.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { fileCall, Inotify, makeCalls } from "@guestwire/linux";
import { expect, onTestFinished, test, vi } from "vitest";
import { inotifyInstances, pathsUnder, watchesForTest } from "../../test/watching.ts";

const MiB = 1024 * 1024;
const OVERFLOW = ["overflow ./"];

test("after the kernel's queue overflows, the reader is told, and the right folders are watched", async () => {
  const { dir, at, watch } = watchesForTest();
  const files = ["a", "b"].map((name) => fs.openSync(at(name), "w"));
  fs.mkdirSync(at("old"));
  const reader = await watch({ recursive: true });
  // Overflow the kernel's queue by writing without yielding to the event loop. The writes alternate between two files,
  // because the kernel merges an event that repeats the one before it.
  const queued = Number(fs.readFileSync("/proc/sys/fs/inotify/max_queued_events", "utf8"));
  for (let count = 0; count <= queued; count++) fs.writeSync(files[count % 2], "x");
  for (const fd of files) fs.closeSync(fd);
  fs.renameSync(at("old"), join(dir, "moved"));
  fs.mkdirSync(at("missed"));

  await reader.until("overflow ./");
  for (const path of ["missed/x", "moved/y"]) fs.mkdirSync(at(path));
  expect(await reader.until("created moved/y/")).toEqual(["created missed/x/", "created moved/y/"]);
  expect(inotifyInstances()).toEqual([5]);
});

test("a reader that falls behind the bounded log is told, and one that keeps up is not", async () => {
  const { at, watch, budget } = watchesForTest({ memoryBudgetBytes: MiB });
  const quick = await watch();
  const slow = await watch({ cursor: quick.cursor });
  for (let round = 0; round < 10; round++) {
    const names = Array.from({ length: 40 }, (_, index) => `${round}-${index}-`.padEnd(200, "x"));
    for (const name of names) fs.symlinkSync("nowhere", at(name));
    for (const name of names) fs.unlinkSync(at(name));
    expect(await quick.until(`removed ${names.at(-1)}`)).toHaveLength(80);
    expect(budget.used).toBeLessThan(MiB / 2);
  }
  expect(await slow.next()).toEqual(OVERFLOW);
  fs.mkdirSync(at("later"));
  expect(await slow.until("created later/")).toEqual(["created later/"]);
});

test("a log is shrunk for new work, and its reader gets an overflow", async () => {
  const { at, watch, budget } = watchesForTest({ memoryBudgetBytes: 8 * MiB });
  const quick = await watch();
  const slow = await watch({ cursor: quick.cursor });
  for (let index = 0; index < 1000; index++) fs.symlinkSync("nowhere", at(String(index)));
  await quick.until("created 999");
  expect(budget.fits(budget.limit - budget.used + 10_000, "admission")).toBe(true);
  expect(await slow.next()).toEqual(OVERFLOW);
});

test("writes are merged only while no reader has been given the earlier one", async () => {
  const { at, watch } = watchesForTest();
  const quick = await watch();
  const first = quick.cursor;
  const writeTwice = (mark) => {
    for (const name of ["a", "b", "a", "b"]) fs.appendFileSync(at(name), "x");
    fs.mkdirSync(at(mark));
    return quick.until(`created ${mark}/`);
  };
  const lines = [await writeTwice("one"), await writeTwice("two")];
  expect(lines).toEqual([
    ["created a", "created b", "created one/"],
    ["modified a", "modified b", "created two/"],
  ]);
  expect((await watch({ cursor: first })).opening).toEqual(lines.flat());
});

test("running out of max_user_watches is an error that names it, at the start and later", async () => {
  const { at, watch, budget } = watchesForTest();
  // The test must not lower the sysctl, which affects the whole machine. So it gets a real ENOSPC from a write to
  // /dev/full.
  const full = fs.openSync("/dev/full", "w");
  const { add } = Inotify.prototype;
  const spy = vi.spyOn(Inotify.prototype, "add").mockImplementation(function (path, mask) {
    const refused = fs.realpathSync(path).endsWith("too-many");
    return refused ? fileCall.write(full, Buffer.from("x"), 0) : add.call(this, path, mask);
  });
  onTestFinished(() => {
    spy.mockRestore();
    fs.closeSync(full);
  });
  const refusal = { facts: { errno: "ENOSPC" }, message: expect.stringContaining("fs.inotify.max_user_watches") };

  const reader = await watch({ recursive: true });
  fs.mkdirSync(at("a/too-many"), { recursive: true });
  await expect(reader.until("nothing")).rejects.toMatchObject(refusal);
  await expect(watch({ recursive: true })).rejects.toMatchObject(refusal);
  await expect.poll(() => [budget.used, inotifyInstances()]).toEqual([0, []]);
  fs.rmdirSync(at("a/too-many"));
  expect(await reader.next()).toEqual(OVERFLOW);
});

test("a tree whose names do not fit is refused, and leaves nothing held", async () => {
  const { at, watch, budget } = watchesForTest({ memoryBudgetBytes: MiB });
  for (let index = 0; index < 1000; index++) fs.symlinkSync("nowhere", at(`${index}`.padEnd(200, "x")));
  await expect(watch()).rejects.toMatchObject({ code: "QUOTA_EXCEEDED", facts: { limit: "memory_budget_bytes" } });
  await expect.poll(() => [budget.used, inotifyInstances()]).toEqual([0, []]);
});

test("a watch expires only while no call is open, frees what it held, and its reader is told", async () => {
  const { at, watch, budget } = watchesForTest({ watchIdleMs: 100 });
  const reader = await watch({ recursive: true });
  expect(await reader.next(400)).toEqual([]);
  fs.mkdirSync(at("a/b"), { recursive: true });
  expect(await reader.until("created a/b/")).toEqual(["created a/", "created a/b/"]);
  await expect.poll(() => [budget.used, inotifyInstances()]).toEqual([0, []]);
  expect(await reader.next()).toEqual(OVERFLOW);
});

test("Unwatch answers a call that waits, and does not let it make the watch again", async () => {
  const { watch, watches, budget } = watchesForTest();
  const reader = await watch();
  const waiting = reader.next(60_000);
  await reader.next(0);
  await watches.unwatch({ cursor: reader.cursor });
  expect([await waiting, budget.used, inotifyInstances()]).toEqual([[], 0, []]);
});

test("a cursor from a future that a snapshot undid stays wrong when the log gets that far", async () => {
  const { at, watch } = watchesForTest();
  const reader = await watch();
  const future = reader.cursor.replace(/0$/, "1");
  for (const name of ["a", "b"]) {
    fs.mkdirSync(at(name));
    expect((await watch({ cursor: future })).opening).toEqual(OVERFLOW);
  }
});

test("two names that are exchanged in one step both stay, with the right content", async () => {
  const { at, watch } = watchesForTest();
  for (const path of ["one/x", "two/y"]) fs.mkdirSync(at(path), { recursive: true });
  for (const name of ["a", "b"]) fs.writeFileSync(at(name), name);
  const reader = await watch({ recursive: true });
  const exchanges = [fileCall.exchange(at("a"), at("b")), fileCall.exchange(at("one"), at("two"))];
  expect(await makeCalls(exchanges, undefined, "stop")).toEqual([0, 0]);
  fs.mkdirSync(at("mark"));
  expect(await reader.until("created mark/")).toEqual(expect.arrayContaining(["modified a", "modified b"]));
  expect([...reader.known].sort()).toEqual(["a", "b", "mark/", "one/", "one/y/", "two/", "two/x/"]);
});

test("a git clone is reported whole", async () => {
  const { dir, at, watch } = watchesForTest();
  const reader = await watch({ recursive: true });
  const script = `git init -q origin; cd origin; mkdir -p a/b; : > a/b/f; git add .
    git -c user.name=t -c user.email=t@example.com commit -qm first; cd ..; git clone -q origin clone`;
  execFileSync("sh", ["-ec", script], { cwd: dir });
  fs.mkdirSync(at("mark"));
  await reader.until("created mark/");
  expect([...reader.known].sort()).toEqual(pathsUnder(dir));
});
