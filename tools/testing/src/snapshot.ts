import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync, writeSync } from "node:fs";
import type { TestAgent } from "./agent.ts";
import { signalPid } from "./confinement/signal.ts";

/** More than an agent uses that has run a few small commands. */
const USED_BYTES = 16 << 20;

/**
 * Stands in for a snapshot of a guest, for an agent with no program running. All that the agent remembers is in its shared
 * memory, so that is copied. The function that is returned puts it back, cuts every connection, and can be called again.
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
