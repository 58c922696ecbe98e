// `guestwire/temporal/workflow`: the side that runs in Temporal's sandbox. It does no I/O, and only schedules activities.
// Histories are replayed against this code, so a change in which activities it schedules needs Temporal's `patched`.
import * as check from "@guestwire/client/arguments";
import {
  ActivityFailure,
  type ActivityOptions,
  ApplicationFailure,
  CancellationScope,
  log,
  proxyActivities,
} from "@temporalio/workflow";
import {
  type Copied,
  type CopySettings,
  checkCopy,
  DEFAULT_TIMEOUT_MS,
  type GuestActivities,
  type PinnedGuest,
  positive,
  type RunOptions,
  type RunResult,
  runOptions,
} from "./calls.ts";

export type { Copied, CopySettings, RunOptions, RunResult };

export interface GuestOptions {
  /** How long a worker may be silent before another takes over. Default 30 s. */
  heartbeatTimeoutMs?: number;
  /** How long a command goes on with no worker before the guest stops it. Default 1 hour. */
  abandonAfterMs?: number;
  /** How long a call may take, with its queueing and its retries. A command gets its `timeoutMs` on top. Default 1 day. */
  giveUpAfterMs?: number;
}

/**
 * A guest, tied to its current instance id. Once the guest has been rebooted, restored or replaced, every call fails
 * with `INTERRUPTED`.
 */
export interface Guest {
  readonly instanceId: string;
  /** Runs a program once, and resolves when it ends by itself, whatever its code. */
  run(options: RunOptions): Promise<RunResult>;
  /** Copies a file or a tree from the worker's `copyInFrom` into a folder of the guest, which is made if need be. */
  copyIn(hostPath: string, guestFolder: string, options?: CopySettings): Promise<Copied>;
  /** Copies a file or a tree into a folder below the worker's `copyOutTo`, which is made if need be. */
  copyOut(guestPath: string, hostFolder: string, options?: CopySettings): Promise<Copied>;
}

const MINUTE_MS = 60_000;
/** Temporal refuses a payload of 2 MB, and that refusal cannot be caught by a workflow. */
const MAX_OPTIONS_BYTES = 1024 * 1024;
const RETRY = { initialInterval: 1000, maximumInterval: 10_000 };
const RELEASE_ATTEMPTS = 10;
const HIGHEST_PRIORITY = { priorityKey: 1 };

const guestOptions = check.options<GuestOptions>({
  heartbeatTimeoutMs: positive,
  abandonAfterMs: positive,
  giveUpAfterMs: positive,
});

/**
 * Opens the guest that the workers on `taskQueue` know as `name`. This records the guest's instance id in the history
 * before anything starts in the guest, which a heartbeat could not guarantee.
 */
export async function openGuest(taskQueue: string, name: string, options: GuestOptions = {}): Promise<Guest> {
  checking(() => {
    check.accepting("the name of the host's task queue", (value) => typeof value === "string" && value !== "")(
      taskQueue,
      "taskQueue",
    );
    check.text(name, "name");
    guestOptions(options, "options");
  });
  const { heartbeatTimeoutMs = 30_000, abandonAfterMs = 60 * MINUTE_MS, giveUpAfterMs = 24 * 60 * MINUTE_MS } = options;
  const activities = (more: ActivityOptions = {}): GuestActivities =>
    proxyActivities<GuestActivities>({
      taskQueue,
      heartbeatTimeout: heartbeatTimeoutMs,
      scheduleToCloseTimeout: giveUpAfterMs,
      cancellationType: "WAIT_CANCELLATION_COMPLETED",
      retry: RETRY,
      ...more,
    });

  const opened = await activities({ cancellationType: "TRY_CANCEL" }).guestwireOpen(name).catch(unwrap);
  const guest: PinnedGuest = { guest: name, instanceId: opened.instanceId };
  let commands = 0;

  // A release that must stop the command is retried until the guest would abandon the command by itself. One that only
  // tidies up is given a minute, since the result is waiting for it.
  const release = async (activityId: string, recorded: boolean): Promise<void> => {
    const { guestwireRelease } = activities({
      scheduleToCloseTimeout: recorded ? MINUTE_MS : Math.max(abandonAfterMs, MINUTE_MS),
      retry: { ...RETRY, maximumAttempts: RELEASE_ATTEMPTS },
      priority: HIGHEST_PRIORITY,
    });
    await CancellationScope.nonCancellable(() => guestwireRelease(guest, activityId, recorded)).catch((error) =>
      log.warn("guestwire could not release a command, and leaves that to the guest", { activityId, error }),
    );
  };

  return {
    instanceId: guest.instanceId,
    async run(options) {
      checking(() => runOptions(options, "options"));
      checkSize(options);
      const activityId = `${opened.activityId}-${++commands}`;
      const { guestwireRun } = activities({
        activityId,
        scheduleToCloseTimeout: giveUpAfterMs + (options.timeoutMs ?? DEFAULT_TIMEOUT_MS),
        // Do not wait for the attempt to notice a cancellation: it does so only at a heartbeat, and never if its worker
        // is dead. The release that follows stops the tree at once.
        cancellationType: "TRY_CANCEL",
      });
      let recorded = false;
      try {
        const result = await guestwireRun(guest, options, abandonAfterMs).catch(unwrap);
        recorded = true;
        return result;
      } finally {
        await release(activityId, recorded);
      }
    },
    async copyIn(hostPath, guestFolder, options = {}) {
      checking(() => checkCopy(hostPath, guestFolder, options));
      return activities().guestwireCopyIn(guest, hostPath, guestFolder, options).catch(unwrap);
    },
    async copyOut(guestPath, hostFolder, options = {}) {
      checking(() => checkCopy(guestPath, hostFolder, options));
      return activities().guestwireCopyOut(guest, guestPath, hostFolder, options).catch(unwrap);
    },
  };
}

/**
 * Turns a failed check into a Temporal failure. Any other error would make Temporal retry the workflow task for ever.
 */
function checking(checks: () => void): void {
  try {
    checks();
  } catch (error) {
    throw ApplicationFailure.nonRetryable((error as Error).message, "INVALID_ARGUMENT");
  }
}

function checkSize(options: RunOptions): void {
  const { length } = new TextEncoder().encode(JSON.stringify(options));
  if (length <= MAX_OPTIONS_BYTES) return;
  const message = `the options are ${length} bytes as JSON, and the most is ${MAX_OPTIONS_BYTES}: move large input with copyIn`;
  throw ApplicationFailure.nonRetryable(message, "INVALID_ARGUMENT");
}

/**
 * Unwraps an activity's failure, so that the workflow sees the error code as its `type`, as it does for a failed check.
 */
function unwrap(error: unknown): never {
  throw error instanceof ActivityFailure && error.cause instanceof ApplicationFailure ? error.cause : error;
}
