// What every attempt of every activity needs: heartbeats, a connection, and failures that say whether to retry.
import { createHash } from "node:crypto";
import { connect, type VM, VMError } from "@guestwire/client";
import { EXECUTION_ID_PATTERN } from "@guestwire/protocol";
import { ApplicationFailure, Context } from "@temporalio/activity";
import type { PinnedGuest } from "./calls.ts";
import { type ActivitySettings, addressOf } from "./settings.ts";
import type { SinkExecution } from "./sink.ts";

// How often the SDK is given the latest progress. It throttles heartbeats, and sends far fewer to Temporal.
const HEARTBEAT_MS = 500;
const DEFAULT_RECONNECT_MS = 120_000;

/** The details that a command's heartbeats carry, once the command has started. */
export interface Progress {
  instanceId: string;
  /** The cursor up to which the output has been processed. */
  cursor: number;
}

export interface Attempt {
  readonly context: Context;
  readonly settings: ActivitySettings;
  /** What the next heartbeat carries. Initially, the last progress that Temporal received from an earlier attempt. */
  progress: Progress | undefined;
}

export async function runAttempt<T>(settings: ActivitySettings, work: (attempt: Attempt) => Promise<T>): Promise<T> {
  const context = Context.current();
  const attempt: Attempt = { context, settings, progress: context.info.heartbeatDetails ?? undefined };
  const intervalMs = Math.min(HEARTBEAT_MS, (context.info.heartbeatTimeoutMs || Infinity) / 4);
  const heartbeats = setInterval(() => context.heartbeat(attempt.progress), intervalMs);
  try {
    return await work(attempt);
  } catch (error) {
    if (!(error instanceof VMError)) throw error;
    const { code, message, detail } = error;
    throw ApplicationFailure.create({ type: code, message, details: [detail], nonRetryable: !isRetryable(error) });
  } finally {
    clearInterval(heartbeats);
  }
}

/**
 * Whether another attempt could succeed. A lost connection does not count, since the client has already retried that.
 */
function isRetryable({ code, detail }: VMError): boolean {
  const agentIsFull = code === "QUOTA_EXCEEDED" && detail.started === "no";
  return agentIsFull || code === "ALREADY_ATTACHED";
}

/**
 * Runs `work` on a new connection to the guest. When `signal` fires, this disconnects and rejects with the signal's
 * reason, even if `work` is stuck in a sink. Disconnecting neither stops a command nor discards its output.
 */
export async function withGuest<T>(
  settings: ActivitySettings,
  name: string,
  signal: AbortSignal,
  work: (vm: VM) => Promise<T>,
): Promise<T> {
  const aborted = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  aborted.catch(() => {});
  let vm: VM | undefined;
  try {
    signal.throwIfAborted();
    const {
      target,
      reconnectMs = DEFAULT_RECONNECT_MS,
      ...rest
    } = await Promise.race([addressOf(settings, name), aborted]);
    vm = await connect(target, { ...rest, reconnectMs, waitMs: reconnectMs, signal });
    return await Promise.race([work(vm), aborted]);
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    await vm?.close();
  }
}

export function checkInstance(vm: VM, { guest, instanceId }: PinnedGuest): void {
  if (vm.info.instanceId === instanceId) return;
  const message = `the guest ${JSON.stringify(guest)} was replaced, restarted or restored after the workflow opened it: open it again to go on in the new one`;
  throw new VMError("INTERRUPTED", message);
}

/** Identifies the execution of an activity of this workflow run. Every attempt computes the same id. */
export function executionOf({ info }: Context, { guest }: PinnedGuest, activityId: string): SinkExecution {
  if (!info.workflowExecution)
    throw new VMError("INVALID_STATE", "a command must be run by a workflow, through openGuest");
  const { runId, workflowId } = info.workflowExecution;
  // An interceptor may give activities ids of any form, so one that is not a valid execution id is hashed.
  const plain = `${runId}.${activityId}`;
  const id = EXECUTION_ID_PATTERN.test(plain) ? plain : createHash("sha256").update(plain).digest("hex");
  return { id, guest, workflowId };
}
