import type { InSession, StartSettings } from "./api/options.ts";
import type { ExecutionRecord } from "./api/records.ts";
import { ChosenIds, keyOf } from "./chosen-ids.ts";
import { isFinal } from "./convert/records.ts";
import { hasCode, VMError } from "./error.ts";
import { checkId, ExecutionCalls } from "./executions.ts";
import { randomId } from "./random-id.ts";
import { forEachAtOnce } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";
import { BackendError } from "./wire/errors.ts";
import { Retries } from "./wire/retries.ts";

const FIRST_SWEEP_AT = 4096;
const CANCELS_AT_ONCE = 256;
// The rest is for the time that the repeat takes to arrive.
const SAFE_SHARE_OF_ID_MEMORY = 0.75;

/** What makes a start safe to repeat. */
export interface Start {
  readonly id: string;
  readonly instanceId: string;
  readonly retries: Retries;
  /** Only for an attached stream. */
  readonly ownerKey: string | undefined;
  /** To be told the final record, and of a detach, so that `dispose` leaves alone what needs no stopping. */
  ended(record: ExecutionRecord): void;
  forget(): void;
  /** Tells the backend that the ending has arrived. */
  confirm(): void;
}

type Settings = StartSettings & InSession & { detached?: boolean; ownerKey?: string };

/** Runs starts exactly once, and remembers those that may still need stopping. */
export class Starts {
  readonly #channel: Channel;
  /** True for one that has ended and left children. */
  readonly #live = new Map<Start, boolean>();
  readonly #chosenIds = new ChosenIds();
  #sweepAt = FIRST_SWEEP_AT;
  #refusal: VMError | undefined;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  async run<T>(settings: Settings, send: (start: Start) => Promise<T>): Promise<T> {
    if (settings.name) this.#channel.need("names");
    if (settings.session !== undefined) this.#channel.need("sessions");
    for (let first = true; ; first = false) {
      if (this.#refusal) throw this.#refusal;
      const key = keyOf(settings.id, this.#channel.info);
      const usedUnder = key === undefined ? undefined : this.#chosenIds.get(key);
      const start = this.#begin(settings, settings.instanceId ?? usedUnder ?? this.#channel.info.instanceId);
      const firstUse = key !== undefined && usedUnder === undefined;
      if (firstUse) this.#chosenIds.remember(key, start.instanceId);
      try {
        return await send(start);
      } catch (error) {
        if (!(error instanceof VMError)) throw error;
        const { inDoubt } = start.retries;
        const { result, started } = error.detail;
        const unknown = hasCode(error, "INTERRUPTED") && !result;
        if (isEnding(error)) start.confirm();
        if (isEnding(error) && started === "yes") this.#markEnded(start);
        else if (!result && (!inDoubt || started === "no")) start.forget();
        if (firstUse && !inDoubt && !result && started !== "yes") this.#chosenIds.forget(key);
        if (unknown) await this.#channel.refreshInfo().catch(() => {});
        // An id made here, sent once and refused, never ran: the instance had changed before this call was made.
        const neverRan = unknown && started !== "yes" && !inDoubt && this.#channel.info.instanceId !== start.instanceId;
        if (first && neverRan && settings.id === undefined && settings.instanceId === undefined) continue;
        if (started) throw error;
        const detail = { ...error.detail, executionId: start.id, started: inDoubt ? "unknown" : "no" } as const;
        throw new VMError(error.code, error.message, detail, { cause: error.cause });
      }
    }
  }

  /** Refuses new starts, stops the others and gives their final records. Rejects if one of them may live on. */
  async stopAll(refusal: VMError, limitMs?: number): Promise<Map<Start, ExecutionRecord>> {
    this.#refusal = refusal;
    const queue = [...this.#live.keys()];
    this.#live.clear();
    const stopped = new Map<Start, ExecutionRecord>();
    await forEachAtOnce(queue, CANCELS_AT_ONCE, async (start) => {
      const calls = new ExecutionCalls(this.#channel, start.instanceId);
      const record = await calls.cancel(start.id, {}, new Retries(this.#channel, limitMs)).catch(ignoreIfGone);
      if (record) stopped.set(start, record);
    });
    return stopped;
  }

  /** For a start that has ended and may have left children. */
  #markEnded(start: Start): void {
    if (this.#live.has(start)) this.#live.set(start, true);
  }

  #begin(settings: Settings, instanceId: string): Start {
    const channel = this.#channel;
    const start: Start = {
      id: checkId(settings.id ?? randomId()),
      instanceId,
      // A repeat that came after the backend had forgotten the id would run again.
      retries: new Retries(channel, channel.limit("idMemoryMs")),
      ownerKey: settings.ownerKey,
      ended: (record) => {
        if (!isFinal(record)) return;
        if (record.hasSurvivors) this.#markEnded(start);
        else start.forget();
      },
      forget: () => void this.#live.delete(start),
      confirm: () => channel.confirmations.add(start.id),
    };
    // A backend of revision 2 remembers a chosen id until the guest reboots.
    if (settings.id === undefined || settings.generatedId || channel.info.protocolRevision < 2) {
      start.retries.beforeRepeat = guardAgainstLateRepeat(channel, start);
    }
    if (!settings.detached) this.#live.set(start, false);
    if (this.#live.size >= this.#sweepAt) void this.#sweep();
    return start;
  }

  // Nothing tells the client when survivors end, so a long-lived one asks now and then.
  async #sweep(): Promise<void> {
    this.#sweepAt = Number.POSITIVE_INFINITY;
    try {
      for (const [start, ended] of [...this.#live]) {
        if (!ended) continue;
        const record = await new ExecutionCalls(this.#channel, start.instanceId).get(start.id).catch(ignoreIfGone);
        if (!record?.hasSurvivors) start.forget();
      }
    } catch {
      // The calls that matter will report the connection. The next sweep tries again.
    }
    this.#sweepAt = this.#live.size + FIRST_SWEEP_AT;
  }
}

/**
 * A repeat that comes after the backend has forgotten the id would run again, as when the host has slept or this
 * process was stopped. So a late one is sent only once the backend has shown that it still knows the id.
 */
function guardAgainstLateRepeat(channel: Channel, { id, instanceId }: Start): Retries["beforeRepeat"] {
  // The wall clock, since the monotonic one stands still while the host sleeps.
  let knownAt = Date.now();
  return async (signal) => {
    const now = Date.now();
    if (Math.abs(now - knownAt) < channel.limit("idMemoryMs") * SAFE_SHARE_OF_ID_MEMORY) return;
    await new ExecutionCalls(channel, instanceId).get(id, { signal }).catch((error) => {
      if (!hasCode(error, "NOT_FOUND")) throw error;
      const message = `${id} was sent too long ago for the backend to know whether it ran; it was not sent again`;
      throw new VMError("EXPIRED", message, { executionId: id, started: "unknown" });
    });
    knownAt = now;
  };
}

/** Whether the backend has told how the execution ended, as opposed to refusing the call. */
function isEnding(error: VMError): boolean {
  if (!(error instanceof BackendError)) return false;
  const { code, detail } = error;
  if (code === "QUOTA_EXCEEDED") return detail.started === "yes";
  return code === "START_FAILED" || (code === "ABORTED" && detail.started === "no");
}

export function ignoreIfGone(error: unknown): undefined {
  if (!hasCode(error, "NOT_FOUND", "EXPIRED", "INTERRUPTED")) throw error;
}
