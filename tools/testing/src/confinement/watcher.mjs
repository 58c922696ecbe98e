// The watcher of one confined test runner. It caps the total resident memory of the runner and its descendants by
// killing the largest, and kills them all when the runner or its parent has ended for any reason.
import { writeSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { describeRunning, markedProcesses, readProcessFile } from "./mark.mjs";

const POLL_MS = 100;
const POLLS_PER_MEMORY_CHECK = 5;
/** How long to wait for programs that clean up after a dead parent, such as the one that removes a guest's folder. */
const GRACE_POLLS = 5;
/** A process in an uninterruptible wait can outlast any number of rounds. */
const MAX_KILL_ROUNDS = 500;

/** @type {{ mark: number, watched: { pid: number, startTime: string }[], residentBytes: number }} */
const { mark, watched, residentBytes } = JSON.parse(process.argv[2] ?? "");

for (let poll = 1; watched.every(isRunning); poll++) {
  if (poll % POLLS_PER_MEMORY_CHECK === 0) holdToMemoryCap();
  await setTimeout(POLL_MS);
}
await killAll();

/** @param {{ pid: number, startTime: string }} process */
function isRunning({ pid, startTime }) {
  return describeRunning(pid)?.startTime === startTime;
}

function holdToMemoryCap() {
  const users = markedProcesses(mark).map(memoryOf);
  let total = users.reduce((sum, { bytes }) => sum + bytes, 0);
  for (const { pid, name, bytes } of users.sort((a, b) => b.bytes - a.bytes)) {
    if (total <= residentBytes) return;
    report(`the tests hold ${total} bytes, over their cap of ${residentBytes}: killing ${name} (pid ${pid})`);
    kill(pid);
    total -= bytes;
  }
}

/**
 * A process's memory. File-backed pages are left out, because the kernel can drop them.
 * @param {number} pid
 */
function memoryOf(pid) {
  const status = readProcessFile(pid, "status");
  const sizes = [...status.matchAll(/^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB/gm)];
  const bytes = sizes.reduce((sum, [, kibibytes]) => sum + Number(kibibytes) * 1024, 0);
  return { pid, name: /^Name:\t(.*)/.exec(status)?.[1], bytes };
}

async function killAll() {
  const left = () => markedProcesses(mark).filter(describeRunning);
  const [owner] = watched;
  if (owner && isRunning(owner)) kill(owner.pid);
  for (let poll = 0; poll < GRACE_POLLS && left().length > 0; poll++) await setTimeout(POLL_MS);
  // A process may fork and end while /proc is being read, so one round that finds nothing is no proof.
  for (let round = 0, emptyRounds = 0; emptyRounds < 2; round++) {
    const pids = left();
    if (round === MAX_KILL_ROUNDS) return report(`could not kill ${pids.join(", ")}`);
    emptyRounds = pids.length === 0 ? emptyRounds + 1 : 0;
    for (const pid of pids) kill(pid);
    await setTimeout(10);
  }
}

/** @param {number} pid */
function kill(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has just ended, or it is another user's and the last round will name it.
  }
}

/** @param {string} message */
function report(message) {
  try {
    writeSync(2, `guestwire tests: ${message}\n`);
  } catch {
    // The runner that would show it is gone.
  }
}
