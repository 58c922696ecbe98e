import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync, writeSync } from "node:fs";
import type { TestAgent } from "./agent.ts";
import { signalPid } from "./confinement/signal.ts";

/** How much shared memory is copied. It is more than an agent uses after a few small commands. */
const USED_BYTES = 16 << 20;

/**
 * Simulates a snapshot of a guest whose agent has no program running, by copying the shared memory that holds all of
 * the agent's state. The returned function restores that copy and kills the serving process, which cuts every
 * connection. It can be called more than once.
 */
export function snapshotOf(agent: TestAgent): () => Promise<void> {
  const folder = `/proc/${agent.keeperPid}/fd`;
  const name = readdirSync(folder).find((fd) => readlinkSync(`${folder}/${fd}`).startsWith("/memfd:"));
  const copy = Buffer.alloc(USED_BYTES);
  const whileStopped = (transfer: typeof readSync | typeof writeSync): void => {
    signalPid(agent.pid, "SIGSTOP");
    while (!/\) T /.test(readFileSync(`/proc/${agent.pid}/stat`, "latin1")));
    const fd = openSync(`${folder}/${name}`, "r+");
    (transfer as typeof readSync)(fd, copy, 0, copy.length, 0);
    closeSync(fd);
  };
  whileStopped(readSync);
  signalPid(agent.pid, "SIGCONT");
  return () => {
    whileStopped(writeSync);
    return agent.crash();
  };
}
