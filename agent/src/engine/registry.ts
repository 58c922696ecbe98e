// The registry holds every execution that the agent has a record of. It charges the budget for them, and chooses what
// to evict when there are too many records or memory is short.
//
// An ending is "unconfirmed" until the agent knows that the owner has received it. Until then the owner may retry, and
// needs the record and, for an Exec, the result. Memory is reclaimed in this order:
// 1. The results of Execs that are confirmed. Also unconfirmed ones, for as long as they fill over a quarter of the
//    budget.
// 2. History, which is output that no owner is waiting for: first that of finished executions, then that of active
//    ones.
// 3. The records of finished executions that are confirmed, or have no owner.
// 4. The remaining unconfirmed results.
// 5. The records whose endings are unconfirmed.
//
// An allocation for growth may take only the first two, and one for a result the first four. Output that an owner has
// yet to receive is never evicted, and neither is a used id.
import { type LimitValues, MIN_WINDOW_BYTES } from "@guestwire/protocol";
import { Fault, limitFacts } from "../fault.ts";
import { log } from "../log.ts";
import type { Budget, HasRoom, Purpose } from "../memory/budget.ts";
import type { Execution } from "./execution.ts";
import { PIPE_BYTES } from "./output/pump.ts";
import { recordBytes } from "./record.ts";
import { shortFingerprint, type UsedIds } from "./used-ids.ts";

/** The share of the budget that finished records may fill, not counting the pinned and the unconfirmed ones. */
const RECORDS_SHARE = 1 / 4;
/** While unconfirmed results fill more than this share of the budget, any allocation may evict them. */
const UNCONFIRMED_RESULTS_SHARE = 1 / 4;
/** What every start reserves: the first page of its log, and room for what its pipe holds when the program exits. */
const START_BYTES = MIN_WINDOW_BYTES + PIPE_BYTES;
/**
 * What a start must leave free for each owner that is away: enough for a stream and one more call, in frames. A cut
 * connection gives the memory of its calls back. If new executions took that, the streams could not be resumed, and their
 * programs would wait for them and keep the budget full.
 */
const RETURNING_OWNER_BYTES = 32 * 1024;

/** Why a finished record is being kept, which decides how readily it is forgotten. */
type Retention =
  /** It has undelivered output, survivors or a stop in progress, and cannot be forgotten. */
  | "pinned"
  /** Its owner may not have received the ending yet. */
  | "unconfirmed"
  /** It ended without an owner, so somebody is likely to ask for it later. */
  | "unclaimed"
  /** Its owner has received the ending or can no longer retry, or it never had a run. */
  | "done";

interface Entry {
  execution: Execution;
  /** The total that is charged to the budget for the record, and for the memory that its start reserved. */
  chargedBytes: number;
  recordBytes: number;
  /** Undefined while the execution is active. */
  retention: Retention | undefined;
}

export class Registry {
  onForget: (execution: Execution) => void = () => {};
  readonly #entries = new Map<string, Entry>();
  readonly #active = new Set<Execution>();
  /** The finished records. Each set is in the order in which its records entered it. */
  readonly #byRetention: Record<Retention, Set<Execution>> = {
    pinned: new Set(),
    unconfirmed: new Set(),
    unclaimed: new Set(),
    done: new Set(),
  };
  /** The total charge of the records in each of those sets. */
  readonly #bytesByRetention: Record<Retention, number> = { pinned: 0, unconfirmed: 0, unclaimed: 0, done: 0 };
  /** The size of each unconfirmed result of an Exec, and the sum of those sizes. */
  readonly #unconfirmedResults = new Map<Execution, number>();
  #unconfirmedResultBytes = 0;
  /**
   * The executions that may have output to evict. One that turns out to have none is removed, and `update` adds it
   * again at its next change.
   */
  readonly #evictable = { results: new Set<Execution>(), finished: new Set<Execution>(), active: new Set<Execution>() };

  constructor(
    private readonly budget: Budget,
    private readonly limits: LimitValues,
    readonly usedIds: UsedIds,
  ) {
    budget.addReclaimer((enough, purpose) => this.#reclaim(enough, purpose));
    // An ending stops counting as unconfirmed once its owner can no longer retry. No event marks that, so it is polled.
    setInterval(() => this.#reviewUnconfirmed(), Math.ceil(limits.idMemoryMs / 10)).unref();
  }

  get running(): number {
    return this.#active.size;
  }

  get finished(): number {
    return this.#entries.size - this.running;
  }

  get(id: string): Execution | undefined {
    return this.#entries.get(id)?.execution;
  }

  /** Oldest first. */
  *executions(): Iterable<Execution> {
    for (const { execution } of this.#entries.values()) yield execution;
  }

  /** Throws unless one more execution fits, with `bytes` of record, script and input. */
  admit(bytes: number): void {
    const { maxRunning, maxFinished } = this.limits;
    if (this.running >= maxRunning) {
      const message = `${this.running} executions are active, and max_running is ${maxRunning}: wait for one to end, or cancel one`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxRunning", maxRunning));
    }
    const pinned = this.#byRetention.pinned.size;
    if (pinned >= maxFinished) {
      const message = `${pinned} finished records hold unread output or survivors, and max_finished is ${maxFinished}: read, cancel or release some`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxFinished", maxFinished));
    }
    this.budget.admit(bytes + START_BYTES + this.#countOwnersAway() * RETURNING_OWNER_BYTES, "another execution");
  }

  #countOwnersAway(): number {
    let count = 0;
    for (const execution of this.#active) if (execution.ownerIsAway) count++;
    // An owner that has been sent all of the output, and has merely not acknowledged it, needs no stream again.
    for (const { ownerIsAway, output, sent } of this.#byRetention.pinned)
      if (ownerIsAway && output.undelivered && sent.toOwner < output.end) count++;
    return count;
  }

  add(execution: Execution): void {
    const { record } = execution;
    this.#entries.set(record.id, {
      execution,
      chargedBytes: 0,
      recordBytes: recordBytes(record),
      retention: undefined,
    });
    this.#active.add(execution);
    this.update(execution);
  }

  update(execution: Execution): void {
    const entry = this.#entries.get(execution.record.id);
    if (entry?.execution !== execution) return;
    const { output, later, active } = execution;
    if (output.kind === "captured" && output.holdsMemory && !active && !execution.endingUnconfirmed)
      this.#evictable.results.add(execution);
    if ((output.kind === "streamed" && output.holdsMemory) || later?.holdsMemory)
      this.#evictable[active ? "active" : "finished"].add(execution);
    if (active) {
      // Once the log has pages, it charges the budget for them itself, so the first page is no longer reserved here.
      const reserved = output.holdsMemory ? START_BYTES - MIN_WINDOW_BYTES : START_BYTES;
      this.#charge(entry, execution.setup.costs.activeBytes + reserved);
      return;
    }
    if (!entry.retention) {
      this.#active.delete(execution);
      this.#evictable.active.delete(execution);
      const { id, pid, status, cause, exit } = execution.record;
      if (execution.run) log("debug", "finished", { id, pid, status, cause, exit });
    }
    const retention = retentionOf(execution);
    if (entry.retention) this.#bytesByRetention[entry.retention] -= entry.chargedBytes;
    if (retention !== entry.retention) {
      if (entry.retention) this.#byRetention[entry.retention].delete(execution);
      this.#byRetention[retention].add(execution);
      entry.retention = retention;
      const { killed, failure } = execution.record;
      // Only these two fields can have made the record larger.
      if (killed || failure) entry.recordBytes = recordBytes(execution.record);
    }
    this.#charge(entry, 0);
    this.#bytesByRetention[retention] += entry.chargedBytes;
    this.#countUnconfirmedResult(
      execution,
      output.kind === "captured" && retention === "unconfirmed" ? output.heldBytes : 0,
    );
    this.#forgetUntil(() => this.#withinLimits());
  }

  /** Replaces a finished execution's record by an entry among the used ids. An active execution is left alone. */
  forget(execution: Execution): void {
    const { id, fingerprint, generatedId } = execution.record;
    const entry = this.#entries.get(id);
    if (!entry?.retention) return;
    this.#entries.delete(id);
    this.#byRetention[entry.retention].delete(execution);
    this.#bytesByRetention[entry.retention] -= entry.chargedBytes;
    this.#countUnconfirmedResult(execution, 0);
    for (const candidates of Object.values(this.#evictable)) candidates.delete(execution);
    // The id is stored as used before the record is discarded, so that no kill can leave it unknown.
    this.usedIds.add(id, shortFingerprint(fingerprint), !generatedId);
    execution.discard();
    this.budget.add(-entry.chargedBytes);
    this.onForget(execution);
  }

  #charge(entry: Entry, reservedBytes: number): void {
    const { setup, sentSignals } = entry.execution;
    const bytes = entry.recordBytes + setup.costs.storedBytes + (sentSignals?.bytes ?? 0) + reservedBytes;
    this.budget.add(bytes - entry.chargedBytes);
    entry.chargedBytes = bytes;
  }

  #withinLimits(): boolean {
    const { maxFinished } = this.limits;
    const { unclaimed, done, pinned } = this.#byRetention;
    // However many endings are unconfirmed, the other records may still take half of `max_finished`.
    const fewEnough = this.finished <= maxFinished || pinned.size + unclaimed.size + done.size <= maxFinished / 2;
    const bytes = this.#bytesByRetention.unclaimed + this.#bytesByRetention.done;
    return fewEnough && bytes <= this.budget.limit * RECORDS_SHARE;
  }

  /**
   * Forgets the oldest record of whichever kind is more numerous, so that a flood of one caller's commands does not
   * push out another's detached job.
   */
  #forgetUntil(enough: () => boolean): void {
    const { unclaimed, done } = this.#byRetention;
    while (unclaimed.size + done.size > 0 && !enough()) {
      const [oldest] = done.size >= unclaimed.size ? done : unclaimed;
      this.forget(oldest as Execution);
    }
  }

  #reviewUnconfirmed(): void {
    for (const execution of this.#byRetention.unconfirmed) if (!execution.endingUnconfirmed) this.update(execution);
  }

  #reclaim(enough: HasRoom, purpose: Purpose): void {
    const { results, finished, active } = this.#evictable;
    evictEach(results, enough, ({ output }) => output.evict());
    // Unconfirmed results are evicted down to their share, so that a caller that never confirms, such as curl, cannot
    // push out every log.
    this.#evictUnconfirmedResults(
      () => enough() || this.#unconfirmedResultBytes <= this.budget.limit * UNCONFIRMED_RESULTS_SHARE,
    );
    for (const candidates of [finished, active]) {
      evictEach(candidates, enough, ({ output, later }) => {
        if (output.kind === "streamed") output.evict(enough);
        later?.evict(enough);
      });
    }
    if (enough()) return;
    // No record is forgotten for an allocation that would not fit even then.
    const { unconfirmed, unclaimed, done } = this.#bytesByRetention;
    if (purpose === "growth" || !enough(unclaimed + done + unconfirmed + this.#unconfirmedResultBytes)) return;
    this.#forgetUntil(enough);
    this.#evictUnconfirmedResults(enough);
    if (purpose !== "admission" || enough()) return;
    for (const execution of [...this.#byRetention.unconfirmed].reverse()) if (!enough()) this.forget(execution);
  }

  /**
   * Evicts the newest first. Most of those are about to be confirmed, while a result that really was lost is among the
   * old ones.
   */
  #evictUnconfirmedResults(enough: () => boolean): void {
    if (enough()) return;
    for (const execution of [...this.#unconfirmedResults.keys()].reverse()) {
      if (enough()) return;
      execution.output.evict();
      if (!execution.output.holdsMemory) this.#countUnconfirmedResult(execution, 0);
    }
  }

  #countUnconfirmedResult(execution: Execution, bytes: number): void {
    this.#unconfirmedResultBytes += bytes - (this.#unconfirmedResults.get(execution) ?? 0);
    if (bytes > 0) this.#unconfirmedResults.set(execution, bytes);
    else this.#unconfirmedResults.delete(execution);
  }
}

/**
 * Evicts from one execution after another until there is enough room, and removes from the set each one that has
 * nothing left.
 */
function evictEach(candidates: Set<Execution>, enough: () => boolean, evict: (execution: Execution) => void): void {
  for (const execution of candidates) {
    if (enough()) return;
    evict(execution);
    if (!enough()) candidates.delete(execution);
  }
}

function retentionOf(execution: Execution): Retention {
  if (execution.output.undelivered || execution.hasSurvivors || !execution.settled) return "pinned";
  if (execution.endingUnconfirmed) return "unconfirmed";
  return execution.ownership.owned || !execution.run ? "done" : "unclaimed";
}
