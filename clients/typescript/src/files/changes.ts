// Sends a change to the guest's files, and retries it without ever applying it twice.
//
// Each change has an id, which the backend remembers for `idMemoryMs`. A retry under the same id gets the first
// attempt's answer. So once an attempt may have reached the backend (`retries.inDoubt`), retries are safe only within
// that time and only against the same instance of the backend. Past either bound, the caller is told that the outcome
// is unknown.
//
// If the backend refuses a change because it is busy, the change backs off and is sent again.
import { hasCode, VMError } from "../error.ts";
import { sleep } from "../waiting.ts";
import type { Channel, UnaryOptions } from "../wire/channel.ts";
import { backoffMs } from "../wire/recovery.ts";
import { Retries } from "../wire/retries.ts";
import { SendQueue } from "./send-queue.ts";

/** Removing or moving a large tree, or finishing a large file, may take this long. */
export const LONG_CHANGE_MS = 600_000;
/** The fraction of the backend's `idMemoryMs` during which a change is retried. The rest allows for time in transit. */
const REPEAT_SHARE = 4 / 5;
/** The limits whose refusals are temporary: the same call can succeed once the backend is less busy. */
const TEMPORARY_LIMITS = ["memory_budget_bytes", "max_uploads", "max_streams"];
const MIN_BUSY_WAIT_MS = 60_000;
const UNKNOWN = "it is unknown whether the change was made";

export interface ChangeOptions {
  signal: AbortSignal | undefined;
  /** Returns how many bytes of content the next attempt will carry. */
  bytes?: () => number;
  /** Called when an attempt was lost or refused and another will follow. */
  onRepeat?: () => void;
}

/** Makes one attempt, passing these options to its call. Every attempt must use the same request id. */
export type Send<T> = (instanceId: string, options: UnaryOptions) => Promise<T>;

/**
 * Waits for the connection as `Retries` does, but then throws itself instead of letting the channel resend the request.
 * `sendChange` catches it and builds the next attempt, which may be smaller.
 */
class CallerDrivenRetries extends Retries {
  onFailure = (): void => {};

  override async after(...failure: Parameters<Retries["after"]>): Promise<void> {
    this.onFailure();
    await super.after(...failure);
    throw this;
  }
}

export async function sendChange<T>(
  channel: Channel,
  { signal, bytes, onRepeat }: ChangeOptions,
  send: Send<T>,
): Promise<T> {
  const queue = SendQueue.of(channel);
  const repeatMs = channel.limit("idMemoryMs") * REPEAT_SHARE;
  const retries = new CallerDrivenRetries(channel, repeatMs);
  // Wait long enough for the backend to drop the idle uploads of a client that has vanished.
  const busyWaitMs = Math.max(MIN_BUSY_WAIT_MS, channel.limit("uploadIdleMs") * 1.2);
  let instanceId = "";
  let sinceFirstSent = stopwatch();
  let firstRefusedAt: number | undefined;
  for (let refusals = 0; ; ) {
    const contentBytes = bytes?.() ?? 0;
    const release = await queue.acquire(contentBytes, signal);
    retries.onFailure = release;
    try {
      // While no attempt can have taken effect, treat this one as the first: use the current instance and time.
      if (!retries.inDoubt) [instanceId, sinceFirstSent] = [channel.info.instanceId, stopwatch()];
      else if (sinceFirstSent() > repeatMs)
        throw new VMError("EXPIRED", `no answer came while the backend was sure to remember the change, so ${UNKNOWN}`);
      const answer = await send(instanceId, { signal, retries });
      if (contentBytes > 0) queue.progressAt = performance.now();
      return answer;
    } catch (error) {
      release();
      if (hasCode(error, "INTERRUPTED") && error.detail.field === "instance_id") {
        // The backend has restarted. If no earlier attempt can have reached it, resend under the new instance id.
        if (retries.inDoubt || (await channel.refreshInfo(signal)).instanceId === instanceId) throw error;
        continue;
      }
      if (hasCode(error, "QUOTA_EXCEEDED") && TEMPORARY_LIMITS.includes(error.detail.limit ?? "")) {
        firstRefusedAt ??= performance.now();
        if (performance.now() - Math.max(firstRefusedAt, queue.progressAt) > busyWaitMs) throw error;
        retries.progress();
        await sleep(backoffMs(++refusals + 1), signal);
      } else if (hasCode(error, "UNAVAILABLE") && retries.inDoubt) {
        throw new VMError(error.code, `${error.message}; ${UNKNOWN}`, error.detail, { cause: error.cause });
      } else if (error !== retries) {
        throw error;
      }
      onRepeat?.();
    } finally {
      release();
    }
  }
}

/**
 * Returns a function that measures the elapsed time by both clocks and takes the larger. The monotonic clock stops
 * while the host is suspended, and the wall clock can be set back.
 */
function stopwatch(): () => number {
  const [monotonic, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - monotonic, Date.now() - wall);
}
