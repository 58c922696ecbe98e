import type { Command } from "../backend/backend.ts";
import { between } from "./assertions.ts";
import { shell } from "./scratch.ts";

const MAX_PID = 2 ** 22;

/**
 * Builds a command that signals one process in the guest. It refuses pids below 2, because `kill` takes 0 for a whole
 * process group, and 1 is the guest's init.
 */
export function killCommand(pid: number, signal: "KILL" | "TERM"): Command {
  between("the pid to signal", pid, 2, MAX_PID);
  return shell('kill -s "$1" "$2"', signal, String(pid));
}
