// Writes every change of the registry to the journal, and compacts the journal so that its size stays in proportion.
//
// The state directory is usually a tmpfs, so the file takes memory. It is rewritten once it is one and a half times as
// large as its live content, and during a rewrite both files exist. So the budget is charged two and a half times the
// stored size of each record and each id, and the files never exceed that charge by more than SLACK_BYTES.
import { errnoOf, Fault, messageOf } from "../../fault.ts";
import { log } from "../../log.ts";
import { readStat } from "../../os/proc.ts";
import type { Execution } from "../execution.ts";
import { changeOf, type ExecutionRecord } from "../record.ts";
import type { Registry } from "../registry.ts";
import { type IdUse, shortFingerprint } from "../used-ids.ts";
import type { Entry, StoredExecution } from "./entries.ts";
import type { Journal } from "./journal.ts";

const REWRITE_AT = 1.5;
const SLACK_BYTES = 2 * 1024 * 1024;
/** The size of one used id in the journal, in base64. */
const ID_BYTES = 16;
/** An allowance for the fields that a record gains while it runs, and for the JSON around it. */
const ENDING_BYTES = 512;
export const STORED_ID_COST_BYTES = (1 + REWRITE_AT) * ID_BYTES;
/** The sizes of growing outputs are written at most this often. */
const SIZES_EVERY_MS = 100;
/** After a failed write, how often the file is tried again. */
const RETRY_EVERY_MS = 1000;

/** What the budget is charged for a record's place in the journal. */
export function storedCostBytes(record: ExecutionRecord): number {
  return Math.ceil((1 + REWRITE_AT) * (lineBytes(record) + ENDING_BYTES));
}

function lineBytes(record: ExecutionRecord): number {
  return Buffer.byteLength(JSON.stringify(record));
}

interface Saved {
  stage: string;
  outputBytes: number;
  /** The size that the record's line will have when the journal is rewritten. */
  bytes: number;
  startTime?: number;
}

export class Store {
  readonly #saved = new Map<Execution, Saved>();
  #recordBytes = 0;
  readonly #grown = new Set<Execution>();
  #flushTimer: NodeJS.Timeout | undefined;
  /** The error of the last write, while the file is out of date because of it. */
  #failure: unknown;
  #triedAt = -Infinity;

  constructor(
    private readonly journal: Journal,
    private readonly registry: Registry,
  ) {
    registry.onForget = (execution) => {
      this.#recordBytes -= this.#saved.get(execution)?.bytes ?? 0;
      this.#saved.delete(execution);
      this.#grown.delete(execution);
      if (this.#oversized) this.#scheduleFlush();
    };
    for (const execution of registry.executions()) this.#track(execution, lineBytes(execution.record));
    this.#rewrite();
  }

  /**
   * Writes a new record, before its program runs. If that fails, a chosen id could run again after a restart, so the
   * start is refused. A generated id is safe, because its retry names the instance id that it expects.
   */
  begin(execution: Execution): void {
    if (this.#failure || this.#oversized) this.#rewrite();
    const bytes = this.#append({ execution: { ...progressOf(execution, {}), record: execution.record } });
    if (this.#failure && execution.active && !execution.record.generatedId) {
      const message = `cannot note the id in the state directory (${messageOf(this.#failure)}): make room there, with a command that has no id of its own`;
      throw new Fault("IO_FAILED", message, { errno: errnoOf(this.#failure), path: this.journal.path });
    }
    this.#track(execution, bytes || lineBytes(execution.record));
  }

  update(execution: Execution): void {
    const saved = this.#saved.get(execution);
    if (!saved) return;
    const stage = stageOf(execution);
    if (stage !== saved.stage) {
      const { record } = execution;
      saved.startTime ??= startTimeOf(execution);
      saved.stage = stage;
      saved.outputBytes = execution.logEnd;
      const bytes = this.#append({ change: { ...progressOf(execution, saved), record: changeOf(record) } });
      // A list of killed processes or a failure's message can exceed the allowance of ENDING_BYTES, so such a change is
      // counted in full.
      if (record.killed || record.failure) {
        saved.bytes += bytes;
        this.#recordBytes += bytes;
      }
    } else if (execution.logEnd !== saved.outputBytes) {
      saved.outputBytes = execution.logEnd;
      this.#grown.add(execution);
      this.#scheduleFlush();
    }
  }

  released({ record }: Execution): void {
    this.used(record.id, shortFingerprint(record.fingerprint), !record.generatedId);
  }

  used(id: string, use: IdUse, chosen: boolean): void {
    this.#append({ used: [[id, use, !chosen]] });
  }

  get #oversized(): boolean {
    return this.journal.bytes > REWRITE_AT * (this.#recordBytes + this.registry.usedIds.size * ID_BYTES) + SLACK_BYTES;
  }

  #track(execution: Execution, firstBytes: number): void {
    const bytes = firstBytes + ENDING_BYTES;
    const saved = {
      stage: stageOf(execution),
      outputBytes: execution.logEnd,
      bytes,
      startTime: startTimeOf(execution),
    };
    this.#saved.set(execution, saved);
    this.#recordBytes += bytes;
  }

  /** Returns the bytes written. */
  #append(entry: Entry): number {
    try {
      return this.#failure ? 0 : this.journal.append(entry);
    } catch (error) {
      this.#fail(error);
      return 0;
    } finally {
      if (this.#failure || this.#oversized) this.#scheduleFlush();
    }
  }

  #scheduleFlush(): void {
    this.#flushTimer ??= setTimeout(() => {
      this.#flushTimer = undefined;
      const sizes = Array.from(this.#grown, ({ record, logEnd }): [string, number] => [record.id, logEnd]);
      this.#grown.clear();
      if (this.#failure || this.#oversized) this.#rewrite();
      else if (sizes.length > 0) this.#append({ sizes });
    }, SIZES_EVERY_MS).unref();
  }

  #rewrite(): void {
    try {
      if (this.#failure && performance.now() - this.#triedAt < RETRY_EVERY_MS) return;
      this.#triedAt = performance.now();
      this.journal.rewrite(() => this.#entries());
      if (this.#failure) log("info", "state-saved-again", { path: this.journal.path });
      this.#failure = undefined;
    } catch (error) {
      this.#fail(error);
    } finally {
      if (this.#failure) this.#scheduleFlush();
    }
  }

  #fail(error: unknown): void {
    if (!this.#failure) log("warn", "state-not-saved", { path: this.journal.path, error: messageOf(error) });
    this.#failure = error;
  }

  *#entries(): Iterable<Entry> {
    for (const chosen of [true, false])
      for (const block of this.registry.usedIds.export(chosen)) yield { ids: block.toString("base64"), chosen };
    for (const [execution, saved] of this.#saved)
      yield { execution: { ...progressOf(execution, saved), record: execution.record } };
  }
}

function startTimeOf({ active, record }: Execution): number | undefined {
  return active && record.pid !== undefined && !record.exit ? readStat(record.pid)?.startTime : undefined;
}

function progressOf(execution: Execution, saved: Partial<Saved>): Omit<StoredExecution, "record"> {
  const { active } = execution;
  return {
    outputBytes: execution.logEnd,
    truncated: execution.truncated,
    live: active || execution.hasSurvivors,
    startTime: saved.startTime,
    scriptPath: active ? execution.run?.options.scriptPath : undefined,
  };
}

/** A summary of the execution's state. A new line is written only when this changes. */
function stageOf(execution: Execution): string {
  if (execution.active) return execution.launched ? "running" : "starting";
  return `${execution.hasSurvivors} ${execution.record.killed?.length}`;
}
