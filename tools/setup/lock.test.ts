import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { withLock } from "./lock.mjs";

const dir = mkdtempSync(join(tmpdir(), "guestwire-lock-"));
const lock = join(dir, "lock");
afterAll(() => rmSync(dir, { recursive: true }));

test("only one holder works at a time", async () => {
  const events = [];
  const work = async () => {
    events.push("in");
    await setTimeout(20);
    events.push("out");
  };
  await Promise.all([withLock(lock, work), withLock(lock, work)]);
  expect(events).toEqual(["in", "out", "in", "out"]);
});

test("a dead holder's lock is removed, and work that fails releases the lock", async () => {
  symlinkSync(String(spawnSync("true").pid), lock);
  await expect(withLock(lock, () => Promise.reject(new Error("worked")))).rejects.toThrow("worked");
  expect(readdirSync(dir)).toEqual([]);
});
