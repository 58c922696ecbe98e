import { errnoOf, Fault, messageOf } from "../../fault.ts";
import { log } from "../../log.ts";
import type { Execution } from "../execution.ts";
import type { Registry } from "../registry.ts";
import { readStat } from "../tree/proc.ts";
import { shortFingerprint } from "../used-ids.ts";
import type { Entry, Journal, StoredExecution } from "./journal.ts";

const IDS_PER_LINE = 1000;

interface Saved {
  stage: string;
  startTime?: number;
  scriptPath?: string;
}

/** Keeps the journal in step with the registry. */
export class Store {
  readonly #saved = new WeakMap<Execution, Saved>();

  constructor(
    private readonly journal: Journal,
    private readonly registry: Registry,
  ) {}

  /** Must succeed before the program starts, or a restarted agent might run it again. */
  begin(execution: Execution, scriptPath?: string): void {
    this.#saved.set(execution, { stage: stageOf(execution), scriptPath });
    try {
      this.journal.append({ execution: this.#stored(execution) });
    } catch (error) {
      throw new Fault("IO_FAILED", `cannot note the start in the state directory: ${messageOf(error)}`, {
        errno: errnoOf(error),
      });
    }
  }

  update(execution: Execution): void {
    const saved = this.#saved.get(execution) ?? { stage: "" };
    const stage = stageOf(execution);
    const { id, pid, exit } = execution.record;
    if (stage === saved.stage || this.registry.get(id) !== execution) return;
    saved.stage = stage;
    if (pid !== undefined && !exit && execution.run) saved.startTime ??= readStat(pid)?.startTime;
    this.#saved.set(execution, saved);
    this.#note({ execution: this.#stored(execution) });
  }

  released({ record }: Execution): void {
    this.#note({ used: [[record.id, shortFingerprint(record.fingerprint)]] });
  }

  rewrite(): void {
    this.journal.rewrite(this.#entries());
  }

  #note(entry: Entry): void {
    try {
      this.journal.append(entry);
      if (this.journal.wantsRewrite) this.rewrite();
    } catch (error) {
      log("warn", "state-not-saved", { error: messageOf(error) });
    }
  }

  *#entries(): Iterable<Entry> {
    const used = [...this.registry.usedIds.entries()];
    for (let at = 0; at < used.length; at += IDS_PER_LINE) yield { used: used.slice(at, at + IDS_PER_LINE) };
    for (const { execution } of this.registry.entries()) yield { execution: this.#stored(execution) };
  }

  #stored(execution: Execution): StoredExecution {
    const { record, output, active } = execution;
    const saved = this.#saved.get(execution);
    return {
      record,
      outputBytes: output.end,
      truncated: output.lost || execution.gapSent,
      live: active || execution.hasSurvivors,
      startTime: saved?.startTime,
      scriptPath: active ? saved?.scriptPath : undefined,
    };
  }
}

/** A new line is written only when this changes. */
function stageOf(execution: Execution): string {
  if (execution.active) return execution.launched ? "running" : "starting";
  return `${execution.hasSurvivors} ${execution.record.killed?.length}`;
}
