import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";

/**
 * Runs a shell line that the user gave, on this machine, with `args` after it. It gets a process group of its own,
 * which is killed when `signal` fires.
 */
export function startHostProcess(line: string, args: string[], signal: AbortSignal): ChildProcessWithoutNullStreams {
  signal.throwIfAborted();
  const child = spawn("/bin/sh", ["-c", `${line} "$@"`, "sh", ...args], { detached: true });
  const kill = (): void => {
    // Once the leader is reaped, its number may be a stranger's.
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
    for (const stream of child.stdio) stream?.destroy();
  };
  signal.addEventListener("abort", kill);
  child.on("close", () => signal.removeEventListener("abort", kill));
  // A program need not read its input.
  child.stdin.on("error", () => {});
  return child;
}
