import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startCommand } from "../cli.ts";
import { folderForTest, isRunning } from "../scoped.ts";

const ROOT = join(import.meta.dirname, "../../../..");
const CONFINE = `'${process.execPath}' '${join(import.meta.dirname, "confine.mjs")}'`;
/**
 * Leaves behind a process that has no environment, no parent and its own session, and that ignores SIGTERM, SIGHUP and
 * SIGINT.
 */
const LEAVE_ORPHAN = `(env -i setsid sh -c 'trap "" TERM HUP INT; echo $$ >orphan; exec sleep 600' >/dev/null 2>&1 &)`;
const AWAIT_ORPHAN = "until [ -s orphan ]; do sleep 0.02; done";

function start(command: string[], cwd?: string) {
  const running = startCommand(command, { cwd });
  onTestFinished(() => void running.process.kill("SIGKILL"));
  return running;
}

async function pidIn(folder: string, name: string): Promise<number> {
  const path = join(folder, name);
  await expect.poll(() => existsSync(path) && readFileSync(path, "utf8").endsWith("\n")).toBe(true);
  return Number(readFileSync(path, "utf8"));
}

test("a program that a test starts cannot map more than the cap", async () => {
  // The pages are never touched, so this takes no real memory even without a cap.
  const script =
    "const kept = []; try { while (kept.length < 8) kept.push(Buffer.allocUnsafeSlow(2 ** 30)); } catch {}";
  const { stdout } = await start([process.execPath, "-p", `${script}; String(kept.length)`]).result;
  expect(stdout).toMatch(/^[0-3]\n$/);
});

test("past the total of resident memory the largest process is killed, even one that lifted its own cap", async () => {
  const hold = "globalThis.kept = Buffer.alloc(300 * 2 ** 20, 1); setInterval(() => {}, 1000)";
  const line = `${CONFINE} ${200 * 2 ** 20}; prlimit --data=unlimited: '${process.execPath}' -e '${hold}'; echo $?`;
  const { stdout, stderr } = await start(["sh", "-c", line]).result;
  expect(stdout).toBe("137\n");
  expect(stderr).toMatch(/over their cap of 209715200: killing /);
});

test("what a confined process leaves behind ends with it, and nothing else does", async () => {
  const folder = folderForTest();
  const bystander = start(["cat"]);
  const { code } = await start(["sh", "-c", `${CONFINE}; ${LEAVE_ORPHAN}; ${AWAIT_ORPHAN}; exit 7`], folder).result;
  expect([code, isRunning(await pidIn(folder, "orphan"))]).toEqual([7, false]);
  bystander.process.stdin.end("alive");
  expect((await bystander.result).stdout).toBe("alive");
});

test("a confined run inside another ends when the outer one is killed", async () => {
  const folder = folderForTest();
  writeFileSync(join(folder, "inner"), `${CONFINE}; ${LEAVE_ORPHAN}; sleep 600; exit`);
  const outer = start(["sh", "-c", `${CONFINE}; sh -c 'sh inner; exit'; exit`], folder);
  const orphan = await pidIn(folder, "orphan");
  outer.process.kill("SIGKILL");
  await expect.poll(() => isRunning(orphan)).toBe(false);
});

test("SIGKILL to vitest ends a test that is stuck, and all that it started", async () => {
  const folder = folderForTest();
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  const line = JSON.stringify(`${LEAVE_ORPHAN}; echo $PPID >worker; echo $$ >child; exec sleep 600`);
  const stuck = `import { execSync } from "node:child_process"; test("stuck", () => execSync(${line}));`;
  writeFileSync(join(folder, "stuck.test.ts"), stuck);
  const options = ["run", "--globals", "--no-cache", "--root", folder, "--config", join(ROOT, "vitest.config.ts")];
  const vitest = start([process.execPath, join(ROOT, "node_modules/vitest/vitest.mjs"), ...options], folder);
  const pids = await Promise.all(["worker", "child", "orphan"].map((name) => pidIn(folder, name)));
  expect(pids.filter(isRunning)).toEqual(pids);
  vitest.process.kill("SIGKILL");
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
});
