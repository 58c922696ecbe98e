import { type LimitValues, MIN_WINDOW_BYTES } from "@guestwire/protocol";
import { Fault, limitFacts } from "../fault.ts";
import { log } from "../log.ts";
import type { Budget, Relief } from "./budget.ts";
import type { Execution } from "./execution.ts";
import { recordBytes } from "./record.ts";
import { shortFingerprint, UsedIds } from "./used-ids.ts";

interface Entry {
  execution: Execution;
  /** Its place in the order of creation. */
  sequence: number;
  recordBytes: number;
  /** What is left of the window that its start reserved. */
  reservedBytes: number;
  active: boolean;
}

/** Every record that the agent holds, and the choice of what to drop when there are too many. */
export class Registry {
  readonly usedIds: UsedIds;
  running = 0;
  readonly #entries = new Map<string, Entry>();
  #sequence = 0;
  /** Each of these three is in the order in which its members may go. */
  readonly #results = new Set<Execution>();
  readonly #histories = new Set<Execution>();
  readonly #forgettable = new Set<Execution>();

  constructor(
    private readonly budget: Budget,
    private readonly limits: LimitValues,
  ) {
    this.usedIds = new UsedIds(budget, limits.idMemoryMs);
    budget.addRelief((enough, purpose) => this.#relieve(enough, purpose));
  }

  get finished(): number {
    return this.#entries.size - this.running;
  }

  get(id: string): Execution | undefined {
    return this.#entries.get(id)?.execution;
  }

  /** Oldest first. */
  entries(): Iterable<{ execution: Execution; sequence: number }> {
    return this.#entries.values();
  }

  /** Throws unless one more execution fits, with `bytes` of record and input. */
  admit(bytes: number): void {
    const { maxRunning, maxFinished } = this.limits;
    if (this.running >= maxRunning) {
      const message = `${this.running} executions are active, and max_running is ${maxRunning}: wait for one to end, or cancel one`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxRunning", maxRunning));
    }
    const kept = this.finished - this.#forgettable.size;
    if (kept >= maxFinished) {
      const message = `${kept} finished records hold unread output or survivors, and max_finished is ${maxFinished}: read, cancel or release some`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxFinished", maxFinished));
    }
    this.budget.admit(bytes + MIN_WINDOW_BYTES, "another execution");
  }

  add(execution: Execution): void {
    const { active, record } = execution;
    const entry = { execution, sequence: ++this.#sequence, recordBytes: recordBytes(record), reservedBytes: 0, active };
    this.#entries.set(record.id, entry);
    this.budget.add(entry.recordBytes);
    if (active) this.running++;
    this.update(execution);
  }

  update(execution: Execution): void {
    const entry = this.#entries.get(execution.record.id);
    if (entry?.execution !== execution) return;
    const { output, record, active } = execution;
    const holdsOutput =
      output.retainedFrom < output.end || (output.kind === "captured" && output.end > 0 && !output.expired);
    // The log pays for its own pages, and may always take a first one.
    const reservedBytes = active && !holdsOutput ? MIN_WINDOW_BYTES : 0;
    this.budget.add(reservedBytes - entry.reservedBytes);
    entry.reservedBytes = reservedBytes;
    if (holdsOutput) (output.kind === "captured" ? this.#results : this.#histories).add(execution);
    if (active) return;

    if (entry.active) {
      entry.active = false;
      this.running--;
      log("debug", "finished", {
        id: record.id,
        pid: record.pid,
        status: record.status,
        cause: record.cause,
        exit: record.exit,
      });
    }
    if (output.undelivered || execution.hasSurvivors || !execution.settled) this.#forgettable.delete(execution);
    else this.#forgettable.add(execution);
    for (const oldest of this.#forgettable) {
      if (this.finished <= this.limits.maxFinished) break;
      this.forget(oldest);
    }
  }

  forget(execution: Execution): void {
    const { id, fingerprint } = execution.record;
    const entry = this.#entries.get(id);
    if (!entry) return;
    this.#entries.delete(id);
    for (const set of [this.#results, this.#histories, this.#forgettable]) set.delete(execution);
    execution.discard();
    this.budget.add(-entry.recordBytes);
    this.usedIds.add(id, shortFingerprint(fingerprint));
  }

  #relieve(...[enough, purpose]: Parameters<Relief>): void {
    for (const holders of [this.#results, this.#histories]) {
      for (const execution of holders) {
        if (enough()) return;
        // Its next change brings it back.
        holders.delete(execution);
        execution.output.shed();
      }
    }
    if (purpose === "growth") return;
    for (const execution of this.#forgettable) {
      if (enough()) return;
      this.forget(execution);
    }
  }
}
