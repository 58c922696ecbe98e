import { execFileSync } from "node:child_process";
import { closeSync, constants, openSync, readdirSync, readFileSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { AT_FDCWD, fileCall, makeCalls } from "./file-calls.ts";
import { FileStatus } from "./file-status.ts";

const ENOENT = -2;
const status = (path, into = new FileStatus()) => fileCall.status(AT_FDCWD, path, true, into);

test("a failure stops the calls after it, unless they are to go on", async () => {
  const into = new FileStatus();
  const calls = [status("/no/such"), status(process.execPath, into)];
  expect(await makeCalls(calls, undefined, "stop")).toEqual([ENOENT]);
  expect(await makeCalls(calls, undefined, "go on")).toEqual([ENOENT, 0]);
  const { size, ino, mtimeNs } = statSync(process.execPath, { bigint: true });
  expect([into.size, into.inode, into.modified.seconds]).toEqual([size, ino, mtimeNs / 1_000_000_000n]);
});

test("calls that hang in the kernel hold up no other, and lend no other thread their user", async () => {
  const dir = folderForTest();
  execFileSync("sh", ["-c", "chmod 755 .; mkfifo -m 666 fifo"], { cwd: dir });
  const fifo = join(dir, "fifo");
  const user = process.getuid() === 0 ? { uid: 61234, gid: 61234, groups: [] } : undefined;
  const hung = Array.from({ length: 20 }, () =>
    makeCalls([fileCall.open(AT_FDCWD, fifo, constants.O_RDONLY)], user, "stop"),
  );
  const strangers = () =>
    readdirSync("/proc/self/task").filter((task) =>
      /^Uid:\t0\t61234\t0/m.test(readFileSync(`/proc/self/task/${task}/status`, "utf8")),
    ).length;
  await expect.poll(strangers, { timeout: 20_000 }).toBe(user ? 20 : 0);
  expect(await makeCalls([status(dir)], undefined, "stop")).toEqual([0]);
  expect(await readFile("/proc/thread-self/status", "utf8")).not.toContain("61234\t");

  const writer = openSync(fifo, "r+");
  for (const [fd] of await Promise.all(hung)) closeSync(fd);
  closeSync(writer);
  expect(strangers()).toBe(0);
});
