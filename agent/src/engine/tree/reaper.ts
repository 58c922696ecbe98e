import { adoptOrphans, reapOrphan } from "@guestwire/linux";

/**
 * Makes the agent the parent of whatever its programs leave behind, and reaps those as they end.
 * So no zombie stays, whatever PID 1 does, and all of a tree stays below the agent.
 */
export function reapOrphans(onReaped: (pids: number[]) => void): void {
  const reap = (): void => {
    const pids: number[] = [];
    for (let pid = reapOrphan(); pid !== undefined; pid = reapOrphan()) pids.push(pid);
    if (pids.length > 0) onReaped(pids);
  };
  adoptOrphans();
  process.on("SIGCHLD", reap);
}
