import type { ExecutionRecord, ProcessExit } from "../api/records.ts";
import { errorOfNoExit, isFinal } from "../convert/records.ts";
import type { ExecutionCalls } from "../executions.ts";
import { Deferred } from "../waiting.ts";

/** What is known of how an execution ends. A stream tells it, or where none is being read, Wait does. */
export class Ending {
  /** The newest record. Set before any handle is made. */
  record!: ExecutionRecord;
  settled = false;
  readonly exit = new Deferred<ProcessExit>();
  readonly result = new Deferred<ExecutionRecord>();
  readonly #final: (record: ExecutionRecord) => void;
  #watch: AbortController | undefined;

  constructor(final: (record: ExecutionRecord) => void) {
    this.#final = final;
  }

  learn(record: ExecutionRecord): void {
    // Calls may cross, and a final status is never taken back.
    if (this.record && isFinal(this.record) && !isFinal(record)) return;
    this.record = record;
    if (record.exit) this.exit.resolve(record.exit);
    if (!isFinal(record)) return;
    if (!record.exit) this.exit.reject(errorOfNoExit(record));
    this.result.resolve(record);
    this.#settle();
    this.#final(record);
  }

  fail(error: unknown): void {
    this.exit.reject(error);
    this.result.reject(error);
    this.#settle();
  }

  /** Asks for the ending by unary calls, which no unread output can hold up. */
  watch(calls: ExecutionCalls, untilFinal: () => boolean): void {
    if (this.settled || this.#watch) return;
    const watch = new AbortController();
    this.#watch = watch;
    const { signal } = watch;
    const wait = async (): Promise<void> => {
      if (!this.record.exit) this.learn(await calls.wait(this.record.id, { untilExit: true, signal }));
      if (!this.settled && untilFinal()) this.learn(await calls.wait(this.record.id, { signal }));
      this.#watch = undefined;
    };
    wait().catch((error) => this.fail(error));
  }

  #settle(): void {
    this.settled = true;
    this.#watch?.abort();
  }
}
