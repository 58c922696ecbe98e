import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";

/**
 * Runs a shell command that the user gave, on the runner's machine, with `args` appended. The command gets its own
 * process group, which is killed when `signal` fires.
 */
export function startHostProcess(line: string, args: string[], signal: AbortSignal): ChildProcessWithoutNullStreams {
  signal.throwIfAborted();
  const child = spawn("/bin/sh", ["-c", `${line} "$@"`, "sh", ...args], { detached: true });
  const kill = (): void => {
    // Once the group's leader has been reaped, an unrelated process may have its pid.
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
    for (const stream of child.stdio) stream?.destroy();
  };
  signal.addEventListener("abort", kill);
  child.on("close", () => signal.removeEventListener("abort", kill));
  // Writes fail with EPIPE if the program does not read its input, which is not an error here.
  child.stdin.on("error", () => {});
  return child;
}
