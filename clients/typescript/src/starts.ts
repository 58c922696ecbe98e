// Runs each start at most once.
//
// Every start carries an id and the instance id that the client expects. If its answer is lost, the same request is
// sent again. A backend that knows the id joins the first run, and a backend with another instance id refuses it. So a
// repeat never runs the program a second time.
//
// The client also remembers each start that may still be running, or may have left children, so that `dispose` can stop
// it.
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

const PRUNE_INTERVAL = 4096;
const CANCELS_AT_ONCE = 256;
// The rest of `id_memory_ms` is for the time that a repeat takes to arrive.
const SAFE_SHARE_OF_ID_MEMORY = 0.75;

/** What makes a start safe to repeat. */
export interface Start {
  readonly id: string;
  readonly instanceId: string;
  readonly retries: Retries;
  /** The owner's key, if the start opens an owner's stream. */
  readonly ownerKey: string | undefined;
  /** Call it with the final record. `dispose` then leaves the execution alone, unless it has left children. */
  ended(record: ExecutionRecord): void;
  /** Makes `dispose` leave the execution alone, as after a detach. */
  forget(): void;
  /** Tells the backend that the ending has arrived. */
  confirm(): void;
}

type Settings = StartSettings & InSession & { detached?: boolean; ownerKey?: string };

export class Starts {
  readonly #channel: Channel;
  /** The starts that `dispose` must stop. The value is true for one that has ended and may have left children. */
  readonly #live = new Map<Start, boolean>();
  readonly #chosenIds = new ChosenIds();
  #pruneAt = PRUNE_INTERVAL;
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
        // A generated id that was sent only once, and was refused, never ran: the instance id had changed before the
        // call was made. So the command can be started again, under a new id and the new instance id.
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
      // The retries end before the backend may forget the id, since a later repeat would run the program again.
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
    // From revision 2 on, a backend remembers a chosen id until the guest reboots, so such an id needs no guard.
    if (settings.id === undefined || settings.generatedId || channel.info.protocolRevision < 2) {
      start.retries.beforeRepeat = guardAgainstLateRepeat(channel, start);
    }
    if (!settings.detached) this.#live.set(start, false);
    if (this.#live.size >= this.#pruneAt) void this.#pruneSurvivors();
    return start;
  }

  // Nothing tells the client when surviving children end. So a long-lived client asks now and then, to keep its list
  // short.
  async #pruneSurvivors(): Promise<void> {
    this.#pruneAt = Number.POSITIVE_INFINITY;
    try {
      for (const [start, ended] of [...this.#live]) {
        if (!ended) continue;
        const record = await new ExecutionCalls(this.#channel, start.instanceId).get(start.id).catch(ignoreIfGone);
        if (!record?.hasSurvivors) start.forget();
      }
    } catch {
      // The application's own calls will report a lost connection. The next pruning tries again.
    }
    this.#pruneAt = this.#live.size + PRUNE_INTERVAL;
  }
}

/**
 * Returns a check to run before each repeat of the start. A repeat that arrives after the backend has forgotten the id
 * would run again, as when the host has slept or this process was stopped. So a late repeat is sent only once a Get has
 * shown that the backend still knows the id.
 */
function guardAgainstLateRepeat(channel: Channel, { id, instanceId }: Start): Retries["beforeRepeat"] {
  // This is the wall clock, since the monotonic clock stands still while the host sleeps.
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
