// Follows one durable execution to its end, through lost connections and restarts of the gateway.
//
// The invariant is that the guest still has everything that the database does not. So each step is stored first and
// only then acknowledged:
// 1. The request is in the database before the start is sent. The start is repeated under the same id until the guest
//    answers. From then on `row.started` is set, and the execution is only ever rejoined.
// 2. Each output event is masked and stored, and then acknowledged. A rejoin resumes at the stored position.
// 3. The final record is stored, and then confirmed to the guest.
//
// A lost connection or a killed gateway at any point therefore only repeats the step that was under way.

import { setTimeout } from "node:timers/promises";
import { type ExecutionRecord, type OutputChunk, type OutputEvent, type VM, VMError } from "@guestwire/client";
import { Changes } from "../changes.ts";
import type { Guests } from "../guests/guests.ts";
import { log } from "../log.ts";
import type { ExecutionTable, Row, Start, StoredRecord } from "../store/execution-table.ts";
import type { LogTable } from "../store/log-table.ts";
import { type Handle, joinInGuest, sendRemainingInput, startInGuest } from "./handle.ts";
import { argvOf, endingOf, protocolCode } from "./record.ts";
import { type Held, NOTHING_HELD, type Preview, Redactor } from "./redaction.ts";

export interface Tables {
  records: ExecutionTable;
  logs: LogTable;
}

const RETRY_MS = 1000;
/**
 * On a terminal, this many bytes that could begin a secret are shown live anyway, since they may be the echo of keys.
 */
const ECHOED_BYTES = 3;

export class Run {
  /**
   * Emits at every change to the record or the log. For new output, the payload is that output as a WebSocket shows it.
   */
  readonly changes = new Changes<Preview | undefined>();
  row: Row;
  /** The execution in the guest, while the gateway is connected to it. */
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
  /** Another caller has taken over the execution in the guest, so the gateway can only observe it. */
  #takenOver = false;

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

  /** What a WebSocket may show of the bytes that masking is holding back from the stored log, followed by `chunk`. */
  preview(chunk?: OutputChunk): Preview {
    return this.#liveRedactor.preview(this.#held, chunk, this.row.record.terminal ? ECHOED_BYTES : 0);
  }

  /** The cursor in the guest's log up to which the gateway has stored the output. */
  get position(): number {
    return this.#tables.logs.state(this.row.number).position;
  }

  /**
   * Whether the output so far may contain a secret, counting a possible start of one that is held back before `cursor`.
   */
  hasHiddenOutput(cursor: number): boolean {
    if (this.#start.secrets.length === 0) return false;
    const { masked, truncated } = this.#tables.logs.state(this.row.number);
    const { pieces, waitsAt } = this.preview();
    // A truncated log counts too, because its missing part was never searched for secrets.
    return masked || truncated || waitsAt < cursor || pieces.some((piece) => piece.masked);
  }

  resized(cols: number, rows: number): void {
    this.size = { cols, rows };
    this.changes.emit(undefined);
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

  /** The status is stored first, so that the cancel is sent later if the guest is unreachable now. */
  cancel(): void {
    if (this.finished) return;
    this.#save({ status: "cancelling" });
    this.#sendCancel();
  }

  /** Records the execution as interrupted, for when the guest will never say how it ended. */
  interrupt(message: string): void {
    this.#finish({ status: "interrupted", truncated: true, failure: { code: "INTERRUPTED", message } });
  }

  /** Stops following. The execution in the guest is not affected. */
  stop(): void {
    this.#stop.abort();
  }

  async #followOn(vm: VM): Promise<void> {
    const handle = await this.#startOrRejoin(vm);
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
    // A failure is ignored: the program need not read its input, and after a lost connection the rest is sent again.
    sendRemainingInput(handle, this.#start.request).catch(() => {});
    this.#sendCancel();
    // The previous gateway process may have died between storing output and acknowledging it.
    execution.ack(this.position);
    for await (const event of execution.events()) {
      await this.#store(() => this.#append(event));
      execution.ack(event.cursor);
    }
    // The events end with the final record. Awaiting `result` confirms the ending to the guest, so it is stored first.
    await this.#ended(execution.record);
    await execution.result;
  }

  /** Starts or rejoins the execution. Returns undefined if it was cancelled before the guest had started it. */
  async #startOrRejoin(vm: VM): Promise<Handle | undefined> {
    const { row } = this;
    const { id, status, createdAt } = row.record;
    // A start may be repeated only while the guest is sure to remember its id.
    const remembered = Date.now() - Date.parse(createdAt) < vm.info.limits.idMemoryMs / 2;
    if (!row.started && remembered && status !== "cancelling") return startInGuest(vm, row, this.#start);
    const role = this.#takenOver ? { readOnly: true } : { ownerKey: this.#start.ownerKey };
    try {
      return await joinInGuest(vm, row, { ...role, cursor: this.position, resumes: true });
    } catch (error) {
      if (row.started || !remembered || (error as VMError).code !== "NOT_FOUND") throw error;
      // The guest has never seen this cancelled execution. Cancelling its id there also bars a start that is still in
      // flight.
      await this.#ended(await vm.executions.cancel(id));
      return undefined;
    }
  }

  /** Handles a failure of `#followOn`. It either finishes the record, or returns so that `follow` tries again. */
  async #recover(error: unknown): Promise<void> {
    this.handle = undefined;
    if (this.#stop.signal.aborted) return;
    const { code, message, detail } = error instanceof VMError ? error : new VMError("INTERNAL", String(error));
    const unreachable = ["UNAVAILABLE", "ABORTED", "UNAUTHENTICATED"].includes(code);
    if (["INTERRUPTED", "NOT_FOUND", "EXPIRED"].includes(code)) {
      const lost = `the guest lost this execution, so how it ended is unknown; it was not started again (${message})`;
      await this.#store(() => this.interrupt(lost)).catch(() => {});
    } else if (code === "ALREADY_ATTACHED" && !this.#takenOver) {
      this.#takenOver = true;
      this.row = { ...this.row, started: true };
    } else if (!this.row.started && !unreachable && detail.started === "no") {
      const failure = { code: protocolCode(code), message };
      await this.#store(() => this.#finish({ status: "failed", failure })).catch(() => {});
    } else {
      log("warn", "execution-retry", { id: this.row.record.id, code, message: this.#redactor.text(message) });
      await setTimeout(RETRY_MS, undefined, { signal: this.#stop.signal }).catch(() => {});
    }
  }

  /**
   * Retries a write until the database accepts it, for example while the disk is full. The guest keeps the output
   * meanwhile.
   */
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
    this.changes.emit(live);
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
    this.changes.emit(undefined);
  }

  #sendCancel(): void {
    // A failure here also fails the output stream, and the next attempt to follow sends the cancel again.
    if (this.row.record.status === "cancelling") this.handle?.execution.cancel({ wait: false }).catch(() => {});
  }
}
