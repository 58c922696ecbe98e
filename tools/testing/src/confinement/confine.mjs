// `node confine.mjs [RESIDENT_BYTES]` confines its parent, which is a test runner, and every process that the runner
// starts afterwards. It caps their memory, gives them a common mark (mark.mjs), and starts a watcher (watcher.mjs) that
// kills them all when the runner ends. Every test runner calls it before its first test. See docs/testing.md.
import { execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { readlinkSync } from "node:fs";
import { totalmem } from "node:os";
import { fileURLToPath } from "node:url";
import { describeRunning, LOWEST_MARK, readProcessFile } from "./mark.mjs";

/** RLIMIT_DATA counts writable private memory. RLIMIT_AS would count the address space that V8 and Go only reserve. */
const MAX_DATA_BYTES = 4 * 2 ** 30;
const MAX_RESIDENT_BYTES = Math.min(4 * 2 ** 30, Math.floor(totalmem() / 2));

if (process.platform === "linux") await confine(process.ppid, Number(process.argv[2] ?? MAX_RESIDENT_BYTES));

/**
 * @param {number} owner
 * @param {number} residentBytes
 */
async function confine(owner, residentBytes) {
  if (readlinkSync("/proc/self") !== String(process.pid)) {
    throw new Error("/proc belongs to another pid namespace, so tests cannot find their processes: mount a new one");
  }
  const mark = LOWEST_MARK + randomInt(LOWEST_MARK);
  const watched = [owner, describeRunning(owner)?.parent ?? 0].flatMap((pid) => {
    const running = describeRunning(pid);
    return running ? [{ pid, startTime: running.startTime }] : [];
  });
  const orders = JSON.stringify({ mark, watched, residentBytes });
  const script = fileURLToPath(new URL("watcher.mjs", import.meta.url));
  // The watcher has no mark and its own session, so it survives whatever ends the tests or a run around them.
  const watcher = spawn("prlimit", ["--locks=0:", process.execPath, script, orders], {
    cwd: "/",
    detached: true,
    stdio: ["ignore", "ignore", "inherit"],
  });
  await once(watcher, "spawn");
  watcher.unref();

  const present = Number(/^Max data size +(\d+) /m.exec(readProcessFile(owner, "limits"))?.[1] ?? MAX_DATA_BYTES);
  // Only soft limits are set, so that a test can raise the data limit for AddressSanitizer's shadow memory.
  execFileSync("prlimit", [`--pid=${owner}`, `--data=${Math.min(present, MAX_DATA_BYTES)}:`, `--locks=${mark}:`]);
}
