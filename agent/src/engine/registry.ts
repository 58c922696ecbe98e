// Every record that the agent holds, and the choice of what gives way when there are too many or memory is short.
//
// What is finished gives way to what is live, in this order:
//   1. the results of Execs that their callers are known to have, and others for as long as they fill a large share;
//   2. history, of finished executions first;
//   3. records that nobody is owed;
//   4. endings that were sent and may not have arrived. Only a new call or an Exec's result is worth these.
// Output that has not been sent to its owner never does, and neither does a used id.
import { type LimitValues, MIN_WINDOW_BYTES } from "@guestwire/protocol";
import { Fault, limitFacts } from "../fault.ts";
import { log } from "../log.ts";
import type { Budget, HasRoom, Purpose } from "../memory/budget.ts";
import type { Execution } from "./execution.ts";
import { PIPE_BYTES } from "./output/pump.ts";
import { recordBytes } from "./record.ts";
import { shortFingerprint, type UsedIds } from "./used-ids.ts";

/** The share of the budget that records which nobody is owed may fill. */
const RECORDS_SHARE = 1 / 4;
/** Results that were sent give way to anything, for as long as they fill more than this share. */
const OWED_RESULTS_SHARE = 1 / 4;
/** What every start reserves: the first page of its log, and room for what its pipe holds when it exits. */
const START_BYTES = MIN_WINDOW_BYTES + PIPE_BYTES;

/** Why a finished record is still there. */
type Standing =
  /** It holds undelivered output or survivors, and cannot go. */
  | "held"
  /** Its owner may not have the ending yet. */
  | "owed"
  /** It ended with no owner to tell, so somebody may well ask later. */
  | "unclaimed"
  | "done";

interface Entry {
  execution: Execution;
  /** What the budget is charged for the record, and for what its start reserved. */
  chargedBytes: number;
  recordBytes: number;
  /** Undefined while it is active. */
  standing: Standing | undefined;
}

export class Registry {
  running = 0;
  onForget: (execution: Execution) => void = () => {};
  readonly #entries = new Map<string, Entry>();
  /** The finished records, each set in the order of arrival. */
  readonly #byStanding: Record<Standing, Set<Execution>> = {
    held: new Set(),
    owed: new Set(),
    unclaimed: new Set(),
    done: new Set(),
  };
  /** What the records in each of those sets are charged. */
  readonly #bytesByStanding: Record<Standing, number> = { held: 0, owed: 0, unclaimed: 0, done: 0 };
  /** The size of each Exec's result that was sent and may not have arrived, and their sum. */
  readonly #owedResults = new Map<Execution, number>();
  #owedResultBytes = 0;
  /** Executions whose logs may have something to give up. One that has nothing leaves, until its next change. */
  readonly #sheddable = { results: new Set<Execution>(), finished: new Set<Execution>(), active: new Set<Execution>() };

  constructor(
    private readonly budget: Budget,
    private readonly limits: LimitValues,
    readonly usedIds: UsedIds,
  ) {
    budget.addReclaimer((enough, purpose) => this.#relieve(enough, purpose));
    // An ending stops being owed by the mere passing of time.
    setInterval(() => this.#reviewOwed(), Math.ceil(limits.idMemoryMs / 10)).unref();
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
    const held = this.#byStanding.held.size;
    if (held >= maxFinished) {
      const message = `${held} finished records hold unread output or survivors, and max_finished is ${maxFinished}: read, cancel or release some`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxFinished", maxFinished));
    }
    this.budget.admit(bytes + START_BYTES, "another execution");
  }

  add(execution: Execution): void {
    const { record } = execution;
    this.#entries.set(record.id, { execution, chargedBytes: 0, recordBytes: recordBytes(record), standing: undefined });
    this.running++;
    this.update(execution);
  }

  update(execution: Execution): void {
    const entry = this.#entries.get(execution.record.id);
    if (entry?.execution !== execution) return;
    const { output, later, active } = execution;
    if (output.kind === "captured" && output.holdsMemory && !active && !execution.endingOwed)
      this.#sheddable.results.add(execution);
    if ((output.kind === "streamed" && output.holdsMemory) || later?.holdsMemory)
      this.#sheddable[active ? "active" : "finished"].add(execution);
    if (active) {
      // The log pays for its own pages, once it has any.
      const reserved = output.holdsMemory ? START_BYTES - MIN_WINDOW_BYTES : START_BYTES;
      this.#charge(entry, execution.setup.costs.activeBytes + reserved);
      return;
    }
    if (!entry.standing) {
      this.running--;
      this.#sheddable.active.delete(execution);
      const { id, pid, status, cause, exit } = execution.record;
      if (execution.run) log("debug", "finished", { id, pid, status, cause, exit });
    }
    const standing = standingOf(execution);
    if (entry.standing) this.#bytesByStanding[entry.standing] -= entry.chargedBytes;
    if (standing !== entry.standing) {
      if (entry.standing) this.#byStanding[entry.standing].delete(execution);
      this.#byStanding[standing].add(execution);
      entry.standing = standing;
      const { killed, failure } = execution.record;
      // Nothing else in a record grows.
      if (killed || failure) entry.recordBytes = recordBytes(execution.record);
    }
    this.#charge(entry, 0);
    this.#bytesByStanding[standing] += entry.chargedBytes;
    this.#countOwedResult(execution, output.kind === "captured" && standing === "owed" ? output.heldBytes : 0);
    this.#forgetUntil(() => this.#withinLimits());
  }

  /** The execution must have finished. */
  forget(execution: Execution): void {
    const { id, fingerprint, generatedId } = execution.record;
    const entry = this.#entries.get(id);
    if (!entry?.standing) return;
    this.#entries.delete(id);
    this.#byStanding[entry.standing].delete(execution);
    this.#bytesByStanding[entry.standing] -= entry.chargedBytes;
    this.#countOwedResult(execution, 0);
    for (const holders of Object.values(this.#sheddable)) holders.delete(execution);
    // In this order, no kill can leave the id unknown.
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
    const { unclaimed, done, held } = this.#byStanding;
    // However many endings are owed, the other records keep half of the count.
    const fewEnough = this.finished <= maxFinished || held.size + unclaimed.size + done.size <= maxFinished / 2;
    const bytes = this.#bytesByStanding.unclaimed + this.#bytesByStanding.done;
    return fewEnough && bytes <= this.budget.limit * RECORDS_SHARE;
  }

  /** The more numerous kind gives way, so that a flood of one caller's commands spares another's detached job. */
  #forgetUntil(enough: () => boolean): void {
    const { unclaimed, done } = this.#byStanding;
    while (unclaimed.size + done.size > 0 && !enough()) {
      const [oldest] = done.size >= unclaimed.size ? done : unclaimed;
      this.forget(oldest as Execution);
    }
  }

  #reviewOwed(): void {
    for (const execution of this.#byStanding.owed) if (!execution.endingOwed) this.update(execution);
  }

  #relieve(enough: HasRoom, purpose: Purpose): void {
    const { results, finished, active } = this.#sheddable;
    shedEach(results, enough, ({ output }) => output.shed());
    // A caller that never proves that it has its results, such as curl, must not starve every log.
    this.#shedOwedResults(() => enough() || this.#owedResultBytes <= this.budget.limit * OWED_RESULTS_SHARE);
    for (const holders of [finished, active]) {
      shedEach(holders, enough, ({ output, later }) => {
        if (output.kind === "streamed") output.shed(enough);
        later?.shed(enough);
      });
    }
    if (enough()) return;
    // Nothing is forgotten for a request that would be refused all the same.
    const { owed, unclaimed, done } = this.#bytesByStanding;
    if (purpose === "growth" || !enough(unclaimed + done + owed + this.#owedResultBytes)) return;
    this.#forgetUntil(enough);
    this.#shedOwedResults(enough);
    if (purpose !== "admission" || enough()) return;
    for (const execution of [...this.#byStanding.owed].reverse()) if (!enough()) this.forget(execution);
  }

  /** The newest first: most of those are about to be confirmed, and the ones that were really lost are the old ones. */
  #shedOwedResults(enough: () => boolean): void {
    if (enough()) return;
    for (const execution of [...this.#owedResults.keys()].reverse()) {
      if (enough()) return;
      execution.output.shed();
      if (!execution.output.holdsMemory) this.#countOwedResult(execution, 0);
    }
  }

  #countOwedResult(execution: Execution, bytes: number): void {
    this.#owedResultBytes += bytes - (this.#owedResults.get(execution) ?? 0);
    if (bytes > 0) this.#owedResults.set(execution, bytes);
    else this.#owedResults.delete(execution);
  }
}

/** Takes each holder that has given up all that it can out of the set. */
function shedEach(holders: Set<Execution>, enough: () => boolean, shed: (execution: Execution) => void): void {
  for (const execution of holders) {
    if (enough()) return;
    shed(execution);
    if (!enough()) holders.delete(execution);
  }
}

function standingOf(execution: Execution): Standing {
  if (execution.output.undelivered || execution.hasSurvivors || !execution.settled) return "held";
  if (execution.endingOwed) return "owed";
  return execution.ownership.owned || !execution.run ? "done" : "unclaimed";
}
