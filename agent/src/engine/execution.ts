import { isActive, type StartedName } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import type { Call } from "./call.ts";
import type { Input } from "./input.ts";
import type { LaterOutput } from "./output/later.ts";
import type { Piece } from "./output/log.ts";
import type { Output } from "./output/output.ts";
import type { StreamedOutput } from "./output/streamed.ts";
import { type Caller, Ownership } from "./ownership.ts";
import type { ExecutionRecord } from "./record.ts";
import type { Run, RunHost } from "./run.ts";
import type { SentSignals } from "./sent-signals.ts";

export interface ExecutionOptions {
  record: ExecutionRecord;
  output: Output;
  ownerKey: string | undefined;
  abandonAfterMs: number;
  /** How long after its owner was last seen a retry may still come for the ending. */
  retryWithinMs: number;
  /** Only the owner's Confirm proves that the ending has arrived. */
  willConfirm: boolean;
  /** Told of every change, before any caller is. */
  onChange(execution: Execution): void;
}

/** One execution as its callers see it: the record, the log, the input and the owner. */
export class Execution implements RunHost {
  readonly record: ExecutionRecord;
  readonly output: Output;
  readonly ownership: Ownership;
  later: LaterOutput | undefined;
  input: Input | undefined;
  /** Absent for a record that was read from the state directory, or made by a Cancel. */
  run: Run | undefined;
  sentSignals: SentSignals | undefined;
  /** A reader was told of missing output. */
  gapSent = false;
  /** Ends the owner's present stream. */
  endOwnerStream: ((reason: Fault) => void) | undefined;
  readonly #options: ExecutionOptions;
  #watchers: Set<() => void> | undefined;
  #ownerCalls = 0;
  #ownerSeenAt = performance.now();
  #endingArrived = false;
  #abandonment: NodeJS.Timeout | undefined;
  #everDetached: boolean;

  constructor(options: ExecutionOptions) {
    this.#options = options;
    this.record = options.record;
    this.output = options.output;
    this.ownership = new Ownership(options.ownerKey);
    this.#everDetached = options.ownerKey === undefined;
  }

  get active(): boolean {
    return isActive(this.record.status);
  }

  /** The start has succeeded or failed. */
  get launched(): boolean {
    return this.record.pid !== undefined || !this.active;
  }

  get started(): StartedName {
    if (this.record.pid !== undefined) return "yes";
    return this.active || this.record.status === "interrupted" ? "unknown" : "no";
  }

  get hasSurvivors(): boolean {
    return this.run?.hasSurvivors ?? false;
  }

  /** The status is final and no stop is under way. */
  get settled(): boolean {
    return !this.active && !this.run?.stopping;
  }

  /** Its owner may not have the ending, and may yet come back for it. */
  get endingOwed(): boolean {
    if (this.#endingArrived || !this.ownership.owned) return false;
    return this.#ownerCalls > 0 || performance.now() - this.#ownerSeenAt < this.#options.retryWithinMs;
  }

  /** The end of the whole log: the execution's own output, and then what its children printed later. */
  get logEnd(): number {
    return (this.later ?? this.output).end;
  }

  get retainedFrom(): number {
    const { later } = this;
    return later && later.retainedFrom > later.from ? later.retainedFrom : this.output.retainedFrom;
  }

  get truncated(): boolean {
    return this.output.lost || this.gapSent || this.record.outputIncomplete === true;
  }

  /** What comes after `cursor`, which is less than `limit`, which is at most `logEnd`. */
  piece(cursor: number, limit: number, maxBytes: number): Piece {
    const { later, output } = this;
    if (later && cursor >= later.from) return later.piece(cursor, limit, maxBytes);
    const piece = output.piece(cursor, Math.min(limit, output.end), maxBytes);
    if (piece.kind === "gap") this.gapSent = true;
    return piece;
  }

  /** The gap that a reader at `cursor` gets if the agent died while the program ran. */
  gapOfInterruption(cursor: number): (Piece & { kind: "gap" }) | undefined {
    if (this.record.status !== "interrupted") return undefined;
    return { kind: "gap", bytes: this.logEnd - cursor, cursor: this.logEnd, sizeUnknown: true };
  }

  /** The owner has the ending. */
  confirmEnding(): void {
    if (this.active || this.#endingArrived) return;
    this.#endingArrived = true;
    if (this.output.kind === "captured") this.output.abandon();
    this.changed();
  }

  /** `call` carries the ending to the owner. */
  sendsEnding(call: Call): void {
    if (!this.#options.willConfirm && !this.#endingArrived) call.onArrived = () => this.confirmEnding();
  }

  changed(): void {
    if (!this.active && !this.output.undelivered) clearTimeout(this.#abandonment);
    this.#options.onChange(this);
    if (this.#watchers) for (const watcher of this.#watchers) watcher();
  }

  /** Returns the function that ends the watching. */
  watch(watcher: () => void): () => void {
    this.#watchers ??= new Set();
    this.#watchers.add(watcher);
    return () => {
      if (this.#watchers?.delete(watcher) && this.#watchers.size === 0) this.#watchers = undefined;
    };
  }

  /** Resolves when `condition` holds, the wait is over or the call has closed. */
  until(condition: () => boolean, call?: Call, waitMs?: number): Promise<void> | undefined {
    if (condition() || call?.closed || waitMs === 0) return undefined;
    return new Promise((resolve) => {
      const finish = (): void => {
        unwatch();
        clearTimeout(timer);
        resolve();
      };
      const unwatch = this.watch(() => condition() && finish());
      const timer = waitMs === undefined ? undefined : setTimeout(finish, waitMs);
      call?.onClose(finish);
    });
  }

  /** Waits for the start, and throws its failure. */
  async untilStarted(call: Call): Promise<void> {
    await this.until(() => this.launched, call);
    this.throwFailure();
  }

  throwFailure(): void {
    const { failure } = this.record;
    if (failure) throw new Fault(failure.code, failure.message, failure.facts);
  }

  /** Refuses a caller who may not act, and counts the owner as present while its call lasts. */
  authorize(caller: Caller, call: Call): boolean {
    const isOwner = this.ownership.check(caller);
    if (isOwner) this.attend(call);
    return isOwner;
  }

  attend(call: Call): void {
    const { epoch } = this.ownership;
    this.#ownerCalls++;
    clearTimeout(this.#abandonment);
    call.onClose(() => {
      if (this.ownership.epoch !== epoch || --this.#ownerCalls > 0) return;
      this.#ownerSeenAt = performance.now();
      this.#awaitOwner();
      if (!this.active) this.changed();
    });
  }

  /** Makes the caller the owner, unless it is already. */
  claim(caller: Caller, takeover: boolean, cursor: number): void {
    const log = this.#streamedOutput();
    if (!this.ownership.claim(caller, takeover)) return;
    this.endOwnerStream?.(new Fault("ALREADY_ATTACHED", "another caller took the execution over"));
    this.#ownerChanged();
    log.attach(Math.min(cursor, log.end));
    this.#outputMoved();
  }

  detach(): void {
    this.#streamedOutput().detach();
    this.ownership.detach();
    this.#everDetached = true;
    this.#ownerChanged();
    this.#outputMoved();
  }

  acknowledge(cursor: number): void {
    const own = Math.min(cursor, this.output.end);
    if (own <= this.output.acknowledged) return;
    this.#streamedOutput().acknowledge(own);
    this.#outputMoved();
  }

  checkCursor(cursor: number): void {
    if (cursor <= this.logEnd) return;
    const reason =
      this.record.status === "interrupted" ? "the agent restarted" : "the guest may have been restored from a snapshot";
    throw new Fault("INTERRUPTED", `cursor ${cursor} is past the ${this.logEnd} bytes of output seen: ${reason}`, {
      field: "cursor",
    });
  }

  /** Frees the log. Readers that are still there get a gap. */
  discard(): void {
    clearTimeout(this.#abandonment);
    this.output.discard();
    this.later?.shed();
    this.run?.release();
  }

  #streamedOutput(): StreamedOutput {
    if (this.output.kind === "streamed") return this.output;
    throw new Fault("INVALID_STATE", "an Exec cannot be owned, acknowledged or detached: observe it without a key");
  }

  #ownerChanged(): void {
    this.endOwnerStream = undefined;
    this.#ownerCalls = 0;
    this.#endingArrived = false;
    clearTimeout(this.#abandonment);
  }

  #outputMoved(): void {
    this.run?.resume();
    this.changed();
  }

  #awaitOwner(): void {
    const { abandonAfterMs } = this.#options;
    if (abandonAfterMs === Infinity || !(this.active || this.output.undelivered)) return;
    this.#abandonment = setTimeout(() => {
      if (this.#everDetached) {
        this.detach();
        return;
      }
      if (this.active) this.run?.stop("abandoned");
      this.output.abandon();
      this.changed();
    }, abandonAfterMs).unref();
  }
}
