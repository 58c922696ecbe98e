// An execution as its callers see it: the record, the log, the input and the owner. Its processes belong to its `Run`.
//
// Whoever changes an execution calls `changed` afterwards. That saves the execution in the shared memory if necessary,
// then updates the journal and the registry, and only then wakes the calls that are waiting on it. So no caller learns
// of a state that a crash could undo.
import { isActive, type LimitValues, type StartedName } from "@guestwire/protocol";
import type { Call } from "../call.ts";
import { monotonicMs } from "../clock.ts";
import { Fault } from "../fault.ts";
import type { Budget } from "../memory/budget.ts";
import type { SharedMemory } from "../memory/shared-memory.ts";
import type { Slot } from "../memory/slots.ts";
import { Input } from "./input.ts";
import { CapturedOutput } from "./output/captured.ts";
import type { LaterOutput } from "./output/later.ts";
import type { Piece } from "./output/log.ts";
import type { Output } from "./output/output.ts";
import { StreamedOutput } from "./output/streamed.ts";
import { type Caller, Ownership } from "./ownership.ts";
import { changeOf, type ExecutionRecord } from "./record.ts";
import { Run } from "./run/run.ts";
import type { RunHost } from "./run/state.ts";
import { type FirstSave, KEYS, type SavedSignal, type SavedStage, type Setup } from "./saved-execution.ts";
import { Screen } from "./screen/screen.ts";
import { SentOutput } from "./sent-output.ts";
import { SentSignals } from "./sent-signals.ts";
import type { Sessions } from "./sessions/sessions.ts";
import { SLOT } from "./slot-layout.ts";
import type { SignalScope } from "./tree/signal.ts";

const NO_BYTES = new Uint8Array();

/** What all executions share. */
export interface ExecutionServices {
  budget: Budget;
  limits: LimitValues;
  memory: SharedMemory;
  sessions: Sessions;
  /** Called after every change of an execution, before any caller learns of it. */
  onChange(execution: Execution): void;
}

export class Execution implements RunHost {
  readonly record: ExecutionRecord;
  readonly output: Output;
  readonly sent: SentOutput;
  readonly ownership: Ownership;
  readonly input: Input | undefined;
  /** Only an execution with a terminal has a screen. */
  readonly screen: Screen | undefined;
  /**
   * Absent if there are no processes to manage: a Cancel created the record, or it came from the journal and has no
   * daemons.
   */
  readonly run: Run | undefined;
  /** What children have printed since the execution's own output ended. */
  later: LaterOutput | undefined;
  sentSignals: SentSignals | undefined;
  unsaved = true;
  /** Ends the stream that the owner has open, if there is one. */
  endOwnerStream: ((reason: Fault) => void) | undefined;
  #stored: "not yet" | "yes" | "discarded" = "not yet";
  #watchers: Set<() => void> | undefined;
  #ownerCalls = 0;
  #ownerSeenAt: number;
  #abandonment: NodeJS.Timeout | undefined;

  /** For a new Exec, `stdin` is the program's whole input. */
  constructor(
    private readonly services: ExecutionServices,
    readonly slot: Slot,
    readonly setup: Setup,
    stage: SavedStage,
    stdin: Uint8Array = NO_BYTES,
  ) {
    const { budget, memory } = services;
    const { output } = setup;
    this.record = setup.record;
    this.sent = new SentOutput(slot);
    this.ownership = new Ownership(stage.ownership);
    const { owned, everDetached } = this.ownership;
    this.output =
      output.kind === "captured"
        ? new CapturedOutput(budget, slot, output)
        : new StreamedOutput(budget, slot, { ...output, lossless: owned, everDetached });
    if (this.record.terminal && this.output.kind === "streamed")
      this.screen = new Screen(this, this.output, budget, memory.values);
    if (setup.hasInput)
      this.input = new Input(budget, slot, this.changed.bind(this), output.kind === "captured" ? stdin : undefined);
    this.run = setup.run && new Run(this, budget, memory.transfers, setup.run, stage.run);
    this.#ownerSeenAt = slot.get(SLOT.ownerLeftAt) || monotonicMs();
  }

  get active(): boolean {
    return isActive(this.record.status);
  }

  /** Whether the launch is over, either because the program has started or because it has failed to. */
  get launched(): boolean {
    return this.record.pid !== undefined || !this.active;
  }

  get started(): StartedName {
    if (this.record.pid !== undefined) return "yes";
    return this.active || this.record.status === "interrupted" ? "unknown" : "no";
  }

  /** Whether the execution has an owner. */
  get attached(): boolean {
    return this.ownership.owned;
  }

  /** Whether it has an owner that has no call open, as after a cut connection. */
  get ownerIsAway(): boolean {
    return this.ownership.owned && this.#ownerCalls === 0;
  }

  get ownerEpoch(): number {
    return this.ownership.epoch;
  }

  get hasSurvivors(): boolean {
    return this.run?.hasSurvivors ?? false;
  }

  /** The status is final, and no stop is in progress. */
  get settled(): boolean {
    return !this.active && !this.run?.stopping;
  }

  /** The owner may not have received the ending, and can still come back for it. */
  get endingUnconfirmed(): boolean {
    if (this.#endingArrived || !this.ownership.owned) return false;
    return this.#ownerCalls > 0 || monotonicMs() - this.#ownerSeenAt < (this.setup.retryWithinMs ?? Infinity);
  }

  get #endingArrived(): boolean {
    return this.slot.flag(SLOT.endingArrived);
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
    return this.output.lost || this.slot.flag(SLOT.gapSent) || this.record.outputIncomplete === true;
  }

  /**
   * The next piece of the log to send, where `cursor < limit <= logEnd`. Sending a gap in the execution's own output
   * marks the record as truncated.
   */
  piece(cursor: number, limit: number, maxBytes: number): Piece {
    const piece = this.peek(cursor, limit, maxBytes);
    if (piece.kind === "gap" && cursor < (this.later?.from ?? Infinity)) this.slot.setFlag(SLOT.gapSent);
    return piece;
  }

  /** Like `piece`, for output that is not going to be sent. */
  peek(cursor: number, limit: number, maxBytes: number): Piece {
    const { later, output } = this;
    if (later && cursor >= later.from) return later.piece(cursor, limit, maxBytes);
    return output.piece(cursor, Math.min(limit, output.end), maxBytes);
  }

  /**
   * For an execution that a restart of the agent interrupted: the gap of unknown size that a reader at `cursor` gets.
   */
  gapOfInterruption(cursor: number): (Piece & { kind: "gap" }) | undefined {
    if (this.record.status !== "interrupted") return undefined;
    return { kind: "gap", bytes: this.logEnd - cursor, cursor: this.logEnd, sizeUnknown: true };
  }

  onExit(): void {
    const { sessionLine } = this.setup;
    if (sessionLine) this.services.sessions.keepChanges(sessionLine, this.record);
  }

  /** Records that the owner has received the ending. */
  confirmEnding(): void {
    if (this.active || this.#endingArrived) return;
    this.slot.setFlag(SLOT.endingArrived);
    if (this.output.kind === "captured") this.output.abandon();
    this.changed();
  }

  /**
   * For a call that sends the ending to the owner. Proof of the answer's arrival then confirms the ending, unless the
   * owner has promised to send a Confirm.
   */
  confirmEndingOnArrival(call: Call): void {
    if (!this.setup.willConfirm && !this.#endingArrived) call.onArrived = () => this.confirmEnding();
  }

  /** Completes an execution that was rebuilt from the shared memory. Its run is taken over in a later step. */
  takeOver(signals: SavedSignal[]): void {
    const { output, active } = this;
    this.#stored = "yes";
    this.unsaved = false;
    this.slot.set(SLOT.ownerLeftAt, this.#ownerSeenAt);
    if (output.kind === "captured") output.takeOver(!active);
    else if (!active) output.seal();
    if (signals.length > 0) this.#signalAnswers().takeOver(signals);
  }

  /** Saves the execution for the next serving process. Its slot and its queues are in the shared memory already. */
  save(): void {
    if (this.#stored === "discarded") return;
    const { values } = this.services.memory;
    const record = this.#stored === "yes" ? changeOf(this.record) : undefined;
    const stage: SavedStage = { record, ownership: this.ownership.saved, run: this.run?.saved };
    if (this.#stored === "yes") values.set(KEYS.stage(this.slot.index), stage);
    else values.set(KEYS.setup(this.slot.index), { setup: this.setup, stage } satisfies FirstSave);
    this.#stored = "yes";
    this.unsaved = false;
  }

  /**
   * Returns whether any process got the signal. A repeated `requestId` sends nothing, and gets the first answer again.
   */
  signal(signal: number, scope: SignalScope, requestId: string): boolean {
    const byKeeperAlone = this.run?.prepareSignal(scope) ?? true;
    const send = (): boolean => this.run?.signal(signal, scope) ?? false;
    if (requestId === "" || this.#stored === "discarded") return send();
    const delivered = this.#signalAnswers().once(requestId, byKeeperAlone, send);
    this.changed();
    return delivered;
  }

  changed(): void {
    if (this.unsaved) this.save();
    if (!this.active && !this.output.undelivered) clearTimeout(this.#abandonment);
    this.screen?.update();
    this.services.onChange(this);
    if (this.#watchers) for (const watcher of this.#watchers) watcher();
  }

  /** Calls `watcher` after every change, until the returned function is called. */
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

  /**
   * Throws if the caller may not act on the execution, and otherwise returns whether it is the owner. The owner counts
   * as present while its call lasts.
   */
  authorize(caller: Caller, call: Call): boolean {
    const isOwner = this.ownership.check(caller);
    if (isOwner) this.trackOwnerCall(call);
    return isOwner;
  }

  /** Counts the owner as present until `call` closes. When its last call closes, the abandonment timer starts. */
  trackOwnerCall(call: Call): void {
    const { epoch } = this.ownership;
    this.#ownerCalls++;
    this.slot.set(SLOT.ownerLeftAt, 0);
    clearTimeout(this.#abandonment);
    call.onClose(() => {
      if (this.ownership.epoch !== epoch || --this.#ownerCalls > 0) return;
      this.#ownerSeenAt = monotonicMs();
      this.slot.set(SLOT.ownerLeftAt, this.#ownerSeenAt);
      this.startAbandonTimer();
      if (!this.active) this.changed();
    });
  }

  /** Makes the caller the owner, unless it is the owner already. */
  claim(caller: Caller, takeover: boolean, cursor: number): void {
    const log = this.#streamedOutput();
    const isNew = this.ownership.claim(caller, takeover);
    this.screen?.leaveQueriesToOwner();
    if (!isNew) return;
    const { endOwnerStream } = this;
    this.#ownerChanged();
    endOwnerStream?.(new Fault("ALREADY_ATTACHED", "another caller took the execution over"));
    log.attach(Math.min(cursor, log.end));
    this.#outputMoved();
  }

  detach(): void {
    const log = this.#streamedOutput();
    this.screen?.leaveQueriesToOwner();
    this.ownership.detach();
    this.#ownerChanged();
    log.detach();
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

  /** Frees the log, and everything of the execution in the shared memory. Readers that are still attached get a gap. */
  discard(): void {
    const { values, slots } = this.services.memory;
    this.#stored = "discarded";
    values.delete(KEYS.setup(this.slot.index));
    values.delete(KEYS.stage(this.slot.index));
    this.sentSignals?.discard();
    this.screen?.discard();
    slots.free(this.slot);
    clearTimeout(this.#abandonment);
    this.input?.discard();
    this.output.discard();
    this.later?.evict();
    this.run?.release();
  }

  /**
   * For when the owner has no call open. If the owner does not return in time, the execution is stopped, or merely
   * detached if it has been detached before.
   */
  startAbandonTimer(): void {
    const { abandonAfterMs } = this.setup;
    if (abandonAfterMs === undefined || !this.ownership.owned || !(this.active || this.output.undelivered)) return;
    const giveUp = (): void => {
      if (this.ownership.everDetached) {
        this.detach();
        return;
      }
      if (this.active) this.run?.stop("abandoned");
      this.output.abandon();
      this.changed();
    };
    const leftMs = Math.max(Math.ceil(this.#ownerSeenAt + abandonAfterMs - monotonicMs()), 0);
    this.#abandonment = setTimeout(giveUp, Math.min(leftMs, abandonAfterMs)).unref();
  }

  #signalAnswers(): SentSignals {
    const { budget, memory, limits } = this.services;
    this.sentSignals ??= new SentSignals(budget, memory.values, this.slot.index, limits.idMemoryMs);
    return this.sentSignals;
  }

  #streamedOutput(): StreamedOutput {
    if (this.output.kind === "streamed") return this.output;
    throw new Fault("INVALID_STATE", "an Exec cannot be owned, acknowledged or detached: observe it without a key");
  }

  #ownerChanged(): void {
    this.endOwnerStream = undefined;
    this.#ownerCalls = 0;
    this.slot.setFlag(SLOT.endingArrived, false);
    this.slot.set(SLOT.ownerLeftAt, 0);
    // The new ownership is saved before the log drops any output that the previous owner had not acknowledged.
    this.save();
    clearTimeout(this.#abandonment);
  }

  #outputMoved(): void {
    this.run?.resume();
    this.changed();
  }
}
