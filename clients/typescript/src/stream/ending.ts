import type { ExecutionRecord, ProcessExit } from "../api/records.ts";
import { errorOfNoExit, isFinal } from "../convert/records.ts";
import type { ExecutionCalls } from "../executions.ts";
import { Deferred } from "../waiting.ts";

/**
 * What is known of how an execution ends. It comes from the stream or, while no stream is being read, from Wait calls.
 */
export class Ending {
  /** The newest record. Set before any handle is made. */
  record!: ExecutionRecord;
  settled = false;
  readonly exit = new Deferred<ProcessExit>();
  readonly result = new Deferred<ExecutionRecord>();
  readonly #final: (record: ExecutionRecord) => void;
  #polling: AbortController | undefined;

  constructor(final: (record: ExecutionRecord) => void) {
    this.#final = final;
  }

  updateRecord(record: ExecutionRecord): void {
    // Answers may overtake each other, and a final record must not be replaced by an older, active one.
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

  /** Fetches the ending with Wait calls. Unlike a stream, those are not held up by unread output. */
  poll(calls: ExecutionCalls, untilFinal: () => boolean): void {
    if (this.settled || this.#polling) return;
    const polling = new AbortController();
    this.#polling = polling;
    const { signal } = polling;
    const wait = async (): Promise<void> => {
      if (!this.record.exit) this.updateRecord(await calls.wait(this.record.id, { untilExit: true, signal }));
      if (!this.settled && untilFinal()) this.updateRecord(await calls.wait(this.record.id, { signal }));
      this.#polling = undefined;
    };
    wait().catch((error) => this.fail(error));
  }

  #settle(): void {
    this.settled = true;
    this.#polling?.abort();
  }
}
