import { isActive } from "@guestwire/protocol";
import type { StartSettings } from "./api/options.ts";
import type { ExecutionRecord } from "./api/records.ts";
import { hasCode, VMError } from "./error.ts";
import { checkId, ExecutionCalls } from "./executions.ts";
import { randomId } from "./random-id.ts";
import type { Channel } from "./wire/channel.ts";
import { Retries } from "./wire/retries.ts";

const FIRST_SWEEP_AT = 4096;
const CANCELS_AT_ONCE = 256;

/** What makes a start safe to repeat. */
export interface Start {
  readonly id: string;
  readonly instanceId: string;
  readonly retries: Retries;
  /** To be told the final record, and of a detach, so that `dispose` leaves alone what needs no stopping. */
  ended(record: ExecutionRecord): void;
  forget(): void;
}

/** Runs starts exactly once, and remembers those that may still need stopping. */
export class Starts {
  readonly #channel: Channel;
  /** True for one that has ended and left children. */
  readonly #live = new Map<Start, boolean>();
  #sweepAt = FIRST_SWEEP_AT;
  #refusal: VMError | undefined;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  async run<T>(settings: StartSettings & { detached?: boolean }, send: (start: Start) => Promise<T>): Promise<T> {
    for (let first = true; ; first = false) {
      if (this.#refusal) throw this.#refusal;
      const start = this.#begin(settings);
      try {
        return await send(start);
      } catch (error) {
        if (!(error instanceof VMError)) throw error;
        const { inDoubt } = start.retries;
        const unknown = hasCode(error, "INTERRUPTED") && !error.detail.result;
        if (!error.detail.result && (!inDoubt || error.detail.started === "no")) start.forget();
        if (unknown) await this.#channel.refreshInfo().catch(() => {});
        // An id made here, sent once and refused, never ran: the instance had changed before this call was made.
        if (first && unknown && !inDoubt && settings.id === undefined && settings.instanceId === undefined) continue;
        if (error.detail.started) throw error;
        const detail = { ...error.detail, executionId: start.id, started: inDoubt ? "unknown" : "no" } as const;
        throw new VMError(error.code, error.message, detail, { cause: error.cause });
      }
    }
  }

  /** Refuses new starts and stops the others. Rejects if one of them may live on. */
  async stopAll(refusal: VMError, limitMs?: number): Promise<void> {
    this.#refusal = refusal;
    const queue = [...this.#live.keys()];
    this.#live.clear();
    const work = async (): Promise<void> => {
      for (let start = queue.pop(); start; start = queue.pop()) {
        const calls = new ExecutionCalls(this.#channel, start.instanceId);
        await calls.cancel(start.id, {}, new Retries(this.#channel, limitMs)).catch(ignoreIfGone);
      }
    };
    const outcomes = await Promise.allSettled(Array.from({ length: Math.min(queue.length, CANCELS_AT_ONCE) }, work));
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  #begin(settings: StartSettings & { detached?: boolean }): Start {
    const channel = this.#channel;
    const start: Start = {
      id: checkId(settings.id ?? randomId()),
      instanceId: settings.instanceId ?? channel.info.instanceId,
      // A repeat that came after the backend had forgotten the id would run again.
      retries: new Retries(channel, channel.limit("idMemoryMs")),
      ended: (record) => {
        if (isActive(record.status) || !this.#live.has(start)) return;
        if (record.hasSurvivors) this.#live.set(start, true);
        else start.forget();
      },
      forget: () => void this.#live.delete(start),
    };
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

export function ignoreIfGone(error: unknown): undefined {
  if (!hasCode(error, "NOT_FOUND", "EXPIRED", "INTERRUPTED")) throw error;
}
