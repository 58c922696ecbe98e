// Turns a failed start into a START_FAILED error that names the step, the errno and, where there is one, a remedy.
import { existsSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { SpawnFailure } from "@guestwire/linux";
import type { StartStepName } from "@guestwire/protocol";
import { errnoOf, Fault, messageOf, quote, SHORTAGES } from "../../fault.ts";
import { hasSlash } from "../../os/search-path.ts";
import type { Plan } from "./plan.ts";
import { displayText } from "./request.ts";

const HINTS: Record<string, string> = {
  ...SHORTAGES,
  EAGAIN: "the guest is out of processes",
  ECANCELED: "the process was killed before it could run the program",
};

/** Runs one step of a start, and turns a failed system call into START_FAILED. */
export function attempt<T>(step: StartStepName, doing: string, action: () => T, path?: string): T {
  try {
    return action();
  } catch (error) {
    const errno = errnoOf(error);
    if (errno === undefined) throw error;
    const hint = errno === "ENOSPC" && step === "terminal" ? "the guest is out of terminals" : HINTS[errno];
    throw new Fault("START_FAILED", `cannot ${doing}: ${messageOf(error)}${hint ? `; ${hint}` : ""}`, {
      step,
      errno,
      path,
    });
  }
}

export function explainFailure(outcome: SpawnFailure, plan: Plan): Fault {
  const { step, error } = outcome;
  // The error names the program as the caller did. The full path would reveal a part of PATH, and the values of
  // variables are never reported.
  const path = step === "cwd" ? displayText(plan.cwd) : step === "program" ? displayText(plan.command) : undefined;
  const doing: Record<StartStepName, string> = {
    program: `run ${quote(path ?? "")}`,
    cwd: `use ${quote(path ?? "")} as the working directory`,
    user: `become uid ${plan.credentials?.uid}`,
    limits: "apply the rlimits",
    terminal: "take the terminal",
  };
  const hint = HINTS[error.code] ?? (step === "program" ? programHint(error.code, plan) : undefined);
  const message = `cannot ${doing[step]}: ${error.reason} (${error.code})${hint ? `; ${hint}` : ""}`;
  // The path is copied, because a slice of a string would keep the whole string in memory.
  const shortPath = path && Buffer.from(path.slice(0, 4096)).toString();
  return new Fault("START_FAILED", message, { step, errno: error.code, path: shortPath });
}

function programHint(errno: string, plan: Plan): string | undefined {
  if (errno === "EACCES") return "it must be a regular file that this user may execute";
  if (errno === "ENOEXEC") return "it may be built for another architecture";
  if (errno === "E2BIG") {
    // Linux counts each string's NUL and its pointer.
    const bytes = plan.argv.concat(plan.env).reduce((sum, text) => sum + Buffer.byteLength(text) + 9, 0);
    return `the arguments and the environment take ${bytes} bytes, and Linux allows a quarter of the stack limit, which is usually 2 MiB and at most 6 MiB: pass some on stdin, or raise the rlimit "stack"`;
  }
  if (errno !== "ENOENT") return undefined;
  // Synchronous calls are safe here, because the child has just looked up the same paths without hanging.
  const paths = plan.paths
    .map(displayText)
    .map((path) => (isAbsolute(path) ? path : join(displayText(plan.cwd), path)));
  if (paths.some((path) => existsSync(path))) {
    return 'the file exists, so its "#!" interpreter or its loader is missing (a "#!" line that ends in CRLF does this too)';
  }
  if (/\s/.test(displayText(plan.command)))
    return "a command is not parsed: split it into command and args, or ask for a shell";
  return hasSlash(plan.command) ? undefined : "it is not on the command's PATH";
}
