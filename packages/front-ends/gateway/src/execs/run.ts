import { setTimeout } from "node:timers/promises";
import { type ExecutionRecord, type OutputChunk, type OutputEvent, type VM, VMError } from "@guestwire/client";
import { Changes } from "../changes.ts";
import type { Guests } from "../guests/guests.ts";
import { log } from "../log.ts";
import type { ExecutionTable, Row, Start, StoredRecord } from "../store/execution-table.ts";
import type { LogTable } from "../store/log-table.ts";
import { feed, type Handle, joinInGuest, startInGuest } from "./handle.ts";
import { argvOf, endingOf, protocolCode } from "./record.ts";
import { type Held, NOTHING_HELD, type Preview, Redactor } from "./redaction.ts";

export interface Tables {
  records: ExecutionTable;
  logs: LogTable;
}

const RETRY_MS = 1000;
/** A terminal echoes each key at once, and must not swallow one because a secret begins with the same letter. */
const ECHOED_BYTES = 3;

/**
 * Sees one durable execution to its end, through lost connections and restarts of the gateway. Output is stored and
 * only then acknowledged, so the guest always holds what the database does not.
 */
export class Run {
  /** Told of every change to the record or the log, with the new output as a WebSocket shows it if that is the news. */
  readonly changes = new Changes<Preview | undefined>();
  row: Row;
  /** Set while the guest has been reached. */
  handle: Handle | undefined;
  /** The terminal's size, once the guest has been reached. */
  size: { cols: number; rows: number } | null = null;
  readonly #start: Start;
  readonly #tables: Tables;
  readonly #guests: Guests;
  readonly #redactor: Redactor;
  readonly #liveRedactor: Redactor;
  readonly #stop = new AbortController();
  #held: Held;
  /** Someone took the execution over in the guest, so it can only be watched. */
  #displaced = false;

  constructor(row: Row, start: Start, tables: Tables, guests: Guests) {
    this.row = row;
    this.#held = tables.logs.held(row.number);
    this.#start = start;
    this.#tables = tables;
    this.#guests = guests;
    this.#redactor = new Redactor(start.secrets);
    this.#liveRedactor = new Redactor(start.liveSecrets ?? []);
  }

  get finished(): boolean {
    return this.row.record.finishedAt !== null;
  }

  /** What a WebSocket shows of the output that redaction keeps out of the stored log for now, and of `chunk`. */
  preview(chunk?: OutputChunk): Preview {
    return this.#liveRedactor.preview(this.#held, chunk, this.row.record.terminal ? ECHOED_BYTES : 0);
  }

  /** How much of the guest's log the gateway has. */
  get position(): number {
    return this.#tables.logs.state(this.row.number).position;
  }

  /** Whether a secret may be in the output so far, or the start of one in what is held back before `cursor`. */
  hasHiddenOutput(cursor: number): boolean {
    if (this.#start.secrets.length === 0) return false;
    const { masked, truncated } = this.#tables.logs.state(this.row.number);
    const { pieces, waitsAt } = this.preview();
    // A truncated log may have a gap that was never searched.
    return masked || truncated || waitsAt < cursor || pieces.some((piece) => piece.masked);
  }

  resized(cols: number, rows: number): void {
    this.size = { cols, rows };
    this.changes.tell(undefined);
  }

  /** Resolves once the execution has finished, or `stop` was called. */
  async follow(): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      const vm = this.#guests.find(this.row.record.guest)?.vm;
      if (!vm) await this.#guests.changes.next(signal);
      else await this.#followOn(vm).catch((error) => this.#recover(error));
    }
  }

  /** The wish is stored first, so that it reaches a guest that is away for now. */
  cancel(): void {
    if (this.finished) return;
    this.#save({ status: "cancelling" });
    this.#sendCancel();
  }

  /** Ends it here, though the guest has not said how it ended. */
  interrupt(message: string): void {
    this.#finish({ status: "interrupted", truncated: true, failure: { code: "INTERRUPTED", message } });
  }

  /** Lets go, and leaves the execution as it is. */
  stop(): void {
    this.#stop.abort();
  }

  async #followOn(vm: VM): Promise<void> {
    const handle = await this.#reach(vm);
    if (!handle) return;
    const { execution } = handle;
    const { pid, cwd, user, command, args } = execution.record;
    await this.#store(() => {
      const status = this.row.record.status === "cancelling" ? "cancelling" : "running";
      const asked = argvOf(this.#start.request);
      const argv = asked.length > 0 ? asked : [command, ...args];
      this.handle = handle;
      this.size = execution.record.terminal;
      this.#save(this.#redactor.fields({ status, pid, cwd, user: user || null, argv }), true);
    });
    // A program need not read its input, and after a lost connection the rest is sent again.
    feed(handle, this.#start.request).catch(() => {});
    this.#sendCancel();
    // The last acknowledgement may have been lost with the last gateway.
    execution.ack(this.position);
    for await (const event of execution.events()) {
      await this.#store(() => this.#append(event));
      execution.ack(event.cursor);
    }
    // The output ends with the final record. Asking for `result` confirms it to the guest, so it is stored first.
    await this.#ended(execution.record);
    await execution.result;
  }

  async #reach(vm: VM): Promise<Handle | undefined> {
    const { row } = this;
    const { id, status, createdAt } = row.record;
    // A start may be repeated only while the guest is sure to remember its id.
    const remembered = Date.now() - Date.parse(createdAt) < vm.info.limits.idMemoryMs / 2;
    if (!row.started && remembered && status !== "cancelling") return startInGuest(vm, row, this.#start);
    const role = this.#displaced ? { readOnly: true } : { ownerKey: this.#start.ownerKey };
    try {
      return await joinInGuest(vm, row, { ...role, cursor: this.position, resumes: true });
    } catch (error) {
      if (row.started || !remembered || (error as VMError).code !== "NOT_FOUND") throw error;
      // This also bars a start that is still on its way.
      await this.#ended(await vm.executions.cancel(id));
      return undefined;
    }
  }

  async #recover(error: unknown): Promise<void> {
    this.handle = undefined;
    if (this.#stop.signal.aborted) return;
    const { code, message, detail } = error instanceof VMError ? error : new VMError("INTERNAL", String(error));
    const unreachable = ["UNAVAILABLE", "ABORTED", "UNAUTHENTICATED"].includes(code);
    if (["INTERRUPTED", "NOT_FOUND", "EXPIRED"].includes(code)) {
      const lost = `the guest lost this execution, so how it ended is unknown; it was not started again (${message})`;
      await this.#store(() => this.interrupt(lost)).catch(() => {});
    } else if (code === "ALREADY_ATTACHED" && !this.#displaced) {
      this.#displaced = true;
      this.row = { ...this.row, started: true };
    } else if (!this.row.started && !unreachable && detail.started === "no") {
      const failure = { code: protocolCode(code), message };
      await this.#store(() => this.#finish({ status: "failed", failure })).catch(() => {});
    } else {
      log("warn", "execution-retry", { id: this.row.record.id, code, message: this.#redactor.text(message) });
      await setTimeout(RETRY_MS, undefined, { signal: this.#stop.signal }).catch(() => {});
    }
  }

  /** Repeats a write until the database takes it, as after a full disk. Meanwhile the guest keeps the output. */
  async #store(write: () => void): Promise<void> {
    const { signal } = this.#stop;
    for (let first = true; ; first = false) {
      signal.throwIfAborted();
      try {
        return write();
      } catch (error) {
        if (first) log("error", "store-failed", { id: this.row.record.id, message: (error as Error).message });
      }
      await setTimeout(RETRY_MS, undefined, { signal });
    }
  }

  #append(event: OutputEvent): void {
    const step =
      event.stream === "gap"
        ? { pieces: this.#redactor.flush(this.#held, true), held: NOTHING_HELD, missingBytes: event.missingBytes }
        : this.#redactor.push(this.#held, event);
    this.#tables.logs.append(this.row.number, { ...step, position: event.cursor });
    const live = event.stream === "gap" ? undefined : this.preview(event);
    this.#held = step.held;
    this.changes.tell(live);
  }

  #ended(record: ExecutionRecord): Promise<void> {
    return this.#store(() => this.#finish(endingOf(record)));
  }

  #finish(ending: Partial<StoredRecord>): void {
    if (this.finished) return;
    const { logs } = this.#tables;
    const { number, started } = this.row;
    const pieces = this.#redactor.flush(this.#held, ending.status === "interrupted");
    const flush = (): void =>
      logs.append(number, { pieces, held: NOTHING_HELD, position: logs.state(number).position });
    this.#save({ ...this.#redactor.fields(ending), finishedAt: new Date().toISOString() }, started, flush);
  }

  #save(change: Partial<StoredRecord>, started = this.row.started, alongside?: () => void): void {
    const row = { ...this.row, started, record: { ...this.row.record, ...change } };
    this.#tables.records.save(row, alongside);
    this.row = row;
    if (this.finished) {
      this.#held = NOTHING_HELD;
      this.handle = undefined;
      this.stop();
    }
    this.changes.tell(undefined);
  }

  #sendCancel(): void {
    // If this fails, so does the stream, and the next attempt sends it again.
    if (this.row.record.status === "cancelling") this.handle?.execution.cancel({ wait: false }).catch(() => {});
  }
}
