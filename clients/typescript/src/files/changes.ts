// Sends a change to the guest's files so that it is made once, and waits for its turn when the backend is short of room.
import { hasCode, VMError } from "../error.ts";
import { sleep } from "../waiting.ts";
import type { Channel, UnaryOptions } from "../wire/channel.ts";
import { backoffMs } from "../wire/recovery.ts";
import { Retries } from "../wire/retries.ts";
import { SendQueue } from "./send-queue.ts";

/** Removing or moving a large tree, or finishing a large file, may take this long. */
export const LONG_CHANGE_MS = 600_000;
/** The part of the backend's `idMemoryMs` in which a change is repeated. The rest is for the repeat's way there. */
const REPEAT_SHARE = 4 / 5;
/** The limits at which the backend refuses a call that it will take later. */
const PASSING_LIMITS = ["memory_budget_bytes", "max_uploads", "max_streams"];
const MIN_ROOM_WAIT_MS = 60_000;
const UNKNOWN = "it is unknown whether the change was made";

export interface ChangeOptions {
  signal: AbortSignal | undefined;
  /** How much content the next attempt carries. */
  bytes?: () => number;
  /** Told when an attempt was lost or refused, and another will follow. */
  onRepeat?: () => void;
}

/** Makes one attempt, with these options for its call. The request must keep its id from one attempt to the next. */
export type Send<T> = (instanceId: string, options: UnaryOptions) => Promise<T>;

/** Waits for the connection as usual, and then leaves the repeat to its caller. */
class HandingBack extends Retries {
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
  const retries = new HandingBack(channel, repeatMs);
  // Long enough for the uploads of a caller that has vanished to be dropped.
  const roomWaitMs = Math.max(MIN_ROOM_WAIT_MS, channel.limit("uploadIdleMs") * 1.2);
  let instanceId = "";
  let sinceFirstSent = stopwatch();
  let firstRefusedAt: number | undefined;
  for (let refusals = 0; ; ) {
    const contentBytes = bytes?.() ?? 0;
    const leave = await queue.enter(contentBytes, signal);
    retries.onFailure = leave;
    try {
      // Until an attempt may have been carried out, each is as good as the first.
      if (!retries.inDoubt) [instanceId, sinceFirstSent] = [channel.info.instanceId, stopwatch()];
      else if (sinceFirstSent() > repeatMs)
        throw new VMError("EXPIRED", `no answer came while the backend was sure to remember the change, so ${UNKNOWN}`);
      const answer = await send(instanceId, { signal, retries });
      if (contentBytes > 0) queue.progressAt = performance.now();
      return answer;
    } catch (error) {
      leave();
      if (hasCode(error, "INTERRUPTED") && error.detail.field === "instance_id") {
        // The backend had restarted before this change was first sent, so it was never made.
        if (retries.inDoubt || (await channel.refreshInfo(signal)).instanceId === instanceId) throw error;
        continue;
      }
      if (hasCode(error, "QUOTA_EXCEEDED") && PASSING_LIMITS.includes(error.detail.limit ?? "")) {
        firstRefusedAt ??= performance.now();
        if (performance.now() - Math.max(firstRefusedAt, queue.progressAt) > roomWaitMs) throw error;
        retries.progress();
        await sleep(backoffMs(++refusals + 1), signal);
      } else if (hasCode(error, "UNAVAILABLE") && retries.inDoubt) {
        throw new VMError(error.code, `${error.message}; ${UNKNOWN}`, error.detail, { cause: error.cause });
      } else if (error !== retries) {
        throw error;
      }
      onRepeat?.();
    } finally {
      leave();
    }
  }
}

/** Goes by both clocks: the steady one stands still while the host sleeps, and the other can be set back. */
function stopwatch(): () => number {
  const [steady, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - steady, Date.now() - wall);
}
