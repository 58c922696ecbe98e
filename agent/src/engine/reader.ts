import type { WaitStatus } from "@guestwire/linux";
import type { ReceivedTail } from "@guestwire/protocol";
import type { Call } from "../call.ts";
import { Fault } from "../fault.ts";
import { type Acknowledgement, acknowledge, type InputWrite, resize, writeWithinCredit } from "./calls/controlling.ts";
import type { Execution } from "./execution.ts";
import type { InputState } from "./input.ts";
import type { Piece } from "./output/log.ts";
import type { Caller } from "./ownership.ts";
import { checkTail } from "./sent-output.ts";

const OBSERVER: Caller = { key: "", epoch: 0 };

export type ReaderEvent =
  | Piece
  | { kind: "record"; execution: Execution }
  | { kind: "end"; execution: Execution; cursor: number }
  | { kind: "exit"; exit: WaitStatus; cursor: number }
  | { kind: "input"; input: InputState }
  | { kind: "heartbeat" };

export interface ReaderOptions {
  cursor: number;
  /** The caller claims to have received the log up to `cursor`, as opposed to skipping there. */
  resumes: boolean;
  /** The request names an instance id other than the agent's present one. */
  instanceChanged: boolean;
  receivedTail: ReceivedTail | undefined;
  /** Undefined for an observer. */
  caller: Caller | undefined;
  takeover: boolean;
  autoAck: boolean;
  heartbeatMs: number;
}

/**
 * One stream's position in an execution's events: first the record, then output, changes of the input and the exit, and
 * last the ending. A reader queues nothing. The transport calls `next` whenever it can send an event.
 */
export class Reader {
  /** Called when `next` may have something new. */
  onWake: () => void = () => {};
  /** The identity with which this stream writes, acknowledges and resizes. */
  #caller: Caller;
  readonly #autoAck: boolean;
  readonly #heartbeat: NodeJS.Timeout;
  readonly #call: Call;
  /** An observer also reads the later output, as far as it reached when the observer attached. */
  readonly #readsAtLeastTo: number;
  #cursor: number;
  #interruptionSent = false;
  #stage: "record" | "output" | "exited" | "ended" = "record";
  #inputVersion = 0;
  #heartbeatDue = false;
  #fault: Fault | undefined;

  constructor(
    readonly execution: Execution,
    options: ReaderOptions,
    call: Call,
  ) {
    const { caller, cursor } = options;
    execution.checkCursor(cursor);
    const isOwner = caller !== undefined && execution.ownership.isOwner(caller);
    // An owner that reconnects after the instance id has changed is checked like a reader that says it is resuming,
    // because its cursor may come from before a restore.
    if (options.resumes || (options.instanceChanged && isOwner)) execution.sent.checkResume(cursor, isOwner);
    if (options.receivedTail) checkTail(execution, cursor, options.receivedTail);
    const end = (fault: Fault): void => this.#fail(fault);
    if (caller) {
      execution.claim(caller, options.takeover, cursor);
      execution.trackOwnerCall(call);
      execution.endOwnerStream?.(
        new Fault("ABORTED", "this stream was replaced by a newer one with the same owner key"),
      );
      execution.endOwnerStream = end;
    }
    this.#caller = caller ? { key: caller.key, epoch: execution.ownership.epoch } : OBSERVER;
    this.#autoAck = caller !== undefined && options.autoAck;
    this.#call = call;
    this.#readsAtLeastTo = caller ? cursor : execution.logEnd;
    this.#cursor = cursor;
    execution.sent.note(cursor, this.#isOwner);
    this.#heartbeat = setTimeout(() => {
      this.#heartbeatDue = true;
      this.onWake();
    }, options.heartbeatMs).unref();
    const unwatch = execution.watch(() => this.onWake());
    call.onClose(() => {
      unwatch();
      clearTimeout(this.#heartbeat);
      if (execution.endOwnerStream === end) execution.endOwnerStream = undefined;
    });
  }

  get ended(): boolean {
    return this.#stage === "ended";
  }

  /** How much output waits to be sent. */
  get backlog(): number {
    return this.#lastCursor - this.#cursor;
  }

  get #lastCursor(): number {
    return Math.max(this.execution.output.end, this.#readsAtLeastTo);
  }

  get #isOwner(): boolean {
    const { ownership } = this.execution;
    return ownership.owned && this.#caller.epoch === ownership.epoch;
  }

  /** How much input the execution will take now. Its memory is reserved already. */
  get inputCredit(): number {
    const state = this.#isOwner ? this.execution.input?.state : undefined;
    return state && !state.ended && !state.closed ? state.limit - state.offset : 0;
  }

  write(write: InputWrite): void {
    writeWithinCredit(this.execution, this.#caller, write);
  }

  acknowledge(ack: Acknowledgement): void {
    acknowledge(this.execution, this.#caller, ack);
    // An owner that has detached goes on as an observer.
    if (ack.detach) this.#caller = OBSERVER;
  }

  resize(size: { cols: number; rows: number }): void {
    resize(this.execution, this.#caller, size);
  }

  /** Makes `next` throw. */
  #fail(fault: Fault): void {
    this.#fault ??= fault;
    this.onWake();
  }

  /**
   * The next event, if there is one. Calling this means that the previous event has been sent, so its bytes may be
   * dropped from the log.
   */
  next(maxBytes: number): ReaderEvent | undefined {
    if (this.#fault) throw this.#fault;
    if (this.#autoAck && this.#isOwner) this.execution.acknowledge(this.#cursor);
    const event = this.#nextEvent(maxBytes) ?? (this.#heartbeatDue ? { kind: "heartbeat" } : undefined);
    if (event) {
      this.#heartbeatDue = false;
      this.#heartbeat.refresh();
    }
    return event;
  }

  #nextEvent(maxBytes: number): ReaderEvent | undefined {
    const { execution } = this;
    const { record, output, input } = execution;
    if (this.#stage === "ended") return undefined;
    const inputChanged = output.kind === "streamed" && input !== undefined && input.version !== this.#inputVersion;
    this.#inputVersion = input?.version ?? 0;
    if (this.#stage === "record") {
      this.#stage = "output";
      return { kind: "record", execution };
    }
    if (inputChanged) return { kind: "input", input: input.state };

    const exitCursor = this.#stage === "output" ? record.exitCursor : undefined;
    if (record.exit && exitCursor !== undefined && this.#cursor >= exitCursor) {
      this.#stage = "exited";
      return { kind: "exit", exit: record.exit, cursor: exitCursor };
    }
    const interruption = this.#interruptionSent ? undefined : execution.gapOfInterruption(this.#cursor);
    if (interruption || this.#cursor < this.#lastCursor) {
      const piece = interruption ?? execution.piece(this.#cursor, exitCursor ?? this.#lastCursor, maxBytes);
      this.#interruptionSent ||= interruption !== undefined;
      this.#cursor = piece.cursor;
      execution.sent.note(piece.cursor, this.#isOwner);
      return piece;
    }
    if (execution.active) return undefined;
    this.#stage = "ended";
    if (this.#isOwner) execution.confirmEndingOnArrival(this.#call);
    return { kind: "end", execution, cursor: this.#cursor };
  }
}
