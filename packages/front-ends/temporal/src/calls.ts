// What passes between a workflow and the activities. All of it is JSON, and is kept in the workflow's history.
// Workflow code imports this file, so it may use nothing of Node.
import type { ProcessExit, StartSettings } from "@guestwire/client";
import * as check from "@guestwire/client/arguments";

export interface RunOptions
  extends Pick<StartSettings, "env" | "user" | "labels" | "killGraceMs" | "mergeStderr" | "limits"> {
  /** The program. With `script` it is the interpreter, by default /bin/sh. */
  command?: string;
  args?: readonly string[];
  script?: string;
  scriptArgs?: readonly string[];
  cwd?: string;
  /** All of the input. Default: none. */
  stdin?: string;
  /** Names among the worker's `secrets`. Each becomes a variable, and its value stays out of the history. */
  secrets?: readonly string[];
  /** A deadline in the guest. Default 10 minutes. */
  timeoutMs?: number;
  /** What becomes of children that outlive the program. Default: "kill". */
  afterExit?: StartSettings["afterExit"];
  /** How much of the end of the output the result holds. The default, 32 KiB, is also the most. */
  resultBytes?: number;
}

export interface RunResult {
  /** The execution's id in the guest, and in the sink. */
  executionId: string;
  exit: ProcessExit;
  /** The program exited with code 0. */
  ok: boolean;
  /** As UTF-8, with U+FFFD for what is not. */
  stdoutText: string;
  stderrText: string;
  /** The exact bytes. Only for a stream that is not UTF-8, in a result that is not truncated. */
  stdoutBase64?: string;
  stderrBase64?: string;
  /** The size of all the output, both streams together. */
  outputBytes: number;
  /** The texts are only the end of the output. */
  truncated: boolean;
}

export interface CopySettings {
  /** Whose rights the copy has in the guest. */
  user?: string;
}

export interface Copied {
  /** Files, folders and links. */
  entries: number;
  bytes: number;
  /** How many pipes, sockets and devices were left out. */
  skipped: number;
}

/** A guest's name on its host's workers, and its instance id at the time that the workflow opened it. */
export interface PinnedGuest {
  guest: string;
  instanceId: string;
}

/** The activities that a worker registers. Workflows reach them through `openGuest`. */
export interface GuestActivities {
  /**
   * Returns the guest's instance id, and this activity's id, from which the workflow derives the ids of its commands.
   */
  guestwireOpen(guest: string): Promise<{ instanceId: string; activityId: string }>;
  guestwireRun(guest: PinnedGuest, options: RunOptions, abandonAfterMs: number): Promise<RunResult>;
  /** Cleans up after the `guestwireRun` whose id is `activityId`. `recorded` says that its result is in the history. */
  guestwireRelease(guest: PinnedGuest, activityId: string, recorded: boolean): Promise<void>;
  guestwireCopyIn(guest: PinnedGuest, hostPath: string, guestFolder: string, options: CopySettings): Promise<Copied>;
  guestwireCopyOut(guest: PinnedGuest, guestPath: string, hostFolder: string, options: CopySettings): Promise<Copied>;
}

export const DEFAULT_TIMEOUT_MS = 10 * 60_000;
/**
 * The end of the output that a result holds stays unacknowledged. This is half of the smallest window that an agent may
 * have, so leaving it unacknowledged never blocks the program.
 */
export const MAX_RESULT_BYTES = 32 * 1024;

// JSON would turn Infinity and NaN into null.
const finite = check.accepting("a finite number", Number.isFinite);
const softAndHard = check.options<{ soft: number; hard: number }>({ soft: finite, hard: finite });
const rlimit: check.Check = (value, field) => (typeof value === "object" ? softAndHard : finite)(value, field);

export const positive = check.accepting(
  "a finite number above 0",
  (value) => Number.isFinite(value) && Number(value) > 0,
);

export const pinnedGuest = check.required((value, field) => {
  const { guest, instanceId } = (value ?? {}) as Partial<PinnedGuest>;
  check.text(guest, `${field}.guest`);
  check.text(instanceId, `${field}.instanceId`);
});

export const runOptions = check.required(
  check.options<RunOptions>({
    command: check.text,
    args: check.listOf(check.text),
    script: check.text,
    scriptArgs: check.listOf(check.text),
    cwd: check.text,
    env: check.mapOf(check.text),
    user: check.text,
    labels: check.mapOf(check.text),
    stdin: check.text,
    secrets: check.listOf(check.text),
    timeoutMs: positive,
    killGraceMs: finite,
    afterExit: check.text,
    mergeStderr: check.boolean,
    limits: check.options<RunOptions["limits"] & object>({
      memoryBytes: finite,
      pids: finite,
      cpus: finite,
      rlimits: check.mapOf(rlimit),
    }),
    resultBytes: check.accepting(
      `a whole number from 0 to ${MAX_RESULT_BYTES}`,
      (value) => Number.isInteger(value) && Number(value) >= 0 && Number(value) <= MAX_RESULT_BYTES,
    ),
  }),
);

export function checkCopy(source: unknown, folder: unknown, options: unknown): void {
  check.text(source, "the source");
  check.text(folder, "the folder to copy into");
  check.options<CopySettings>({ user: check.text })(options, "options");
}
