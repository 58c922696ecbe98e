// Enforces the retention time and the limit on the database's size. SQLite blocks the event loop while it deletes, so a
// large log is deleted in slices, and other requests are served in between.
import { setImmediate, setTimeout } from "node:timers/promises";
import type { Database } from "better-sqlite3";
import { log } from "../log.ts";
import type { GatewayOptions } from "../options.ts";
import type { ExecutionTable } from "./execution-table.ts";
import type { LogTable } from "./log-table.ts";

const SWEEP_EVERY_MS = 1000;

export class Sweeper {
  readonly #stop = new AbortController();
  /** Executions that finished before this time have no output left, so the search for the oldest log skips them. */
  #emptiedUntilMs = 0;

  constructor(
    private readonly database: Database,
    private readonly tables: { records: ExecutionTable; logs: LogTable },
    private readonly limits: Pick<GatewayOptions, "retentionMs" | "storeBytes">,
  ) {
    void this.#sweepUntilClosed();
  }

  /** Removes a finished execution. The record is deleted last, so that an interrupted removal can be repeated. */
  async remove(execution: number): Promise<void> {
    await this.#dropOutput(execution);
    this.tables.records.remove({ number: execution });
  }

  close(): void {
    this.#stop.abort();
  }

  async #sweepUntilClosed(): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      try {
        while ((await this.#removeOneExpired()) || (await this.#emptyOneLog())) await this.#letOthersRun();
      } catch (error) {
        if (!signal.aborted) log("error", "sweep-failed", { message: (error as Error).message });
      }
      await setTimeout(SWEEP_EVERY_MS, undefined, { signal }).catch(() => {});
    }
  }

  /** Returns false if no execution is past the retention time. */
  async #removeOneExpired(): Promise<boolean> {
    const expired = this.tables.records.oneFinishedBefore(Date.now() - this.limits.retentionMs);
    if (expired !== undefined) await this.remove(expired);
    return expired !== undefined;
  }

  /** Returns false if the database is small enough, or only running executions have output. */
  async #emptyOneLog(): Promise<boolean> {
    // If the clock was set back, executions can finish before `#emptiedUntilMs`, so the search must start over.
    if (this.#emptiedUntilMs > Date.now()) this.#emptiedUntilMs = 0;
    if (this.#usedBytes() <= this.limits.storeBytes) return false;
    const oldest = this.tables.records.firstFinishedWithOutput(this.#emptiedUntilMs);
    if (!oldest) return false;
    await this.#dropOutput(oldest.number);
    this.#emptiedUntilMs = oldest.finishedMs;
    log("warn", "log-dropped", { id: oldest.id, message: "the database has passed --store-bytes" });
    return true;
  }

  async #dropOutput(execution: number): Promise<void> {
    while (this.tables.logs.dropOldestSlice(execution)) await this.#letOthersRun();
  }

  /** The file does not shrink, but SQLite fills its free pages before it makes it grow. */
  #usedBytes(): number {
    const read = (pragma: string): number => this.database.pragma(pragma, { simple: true }) as number;
    return (read("page_count") - read("freelist_count")) * read("page_size");
  }

  /** Throws once the gateway is closing. */
  #letOthersRun(): Promise<void> {
    return setImmediate(undefined, { signal: this.#stop.signal });
  }
}
