import type { WaitStatus } from "@guestwire/linux";
import { Fault } from "../fault.ts";
import type { Call } from "./call.ts";
import type { Execution } from "./execution.ts";
import type { InputState } from "./input.ts";
import type { Piece } from "./output/log.ts";
import type { Caller } from "./ownership.ts";

export type ReaderEvent =
  | Piece
  | { kind: "record" | "end"; execution: Execution }
  | { kind: "exit"; exit: WaitStatus; cursor: number }
  | { kind: "input"; input: InputState }
  | { kind: "heartbeat" };

export interface ReaderOptions {
  cursor: number;
  /** Undefined for an observer. */
  caller: Caller | undefined;
  takeover: boolean;
  autoAck: boolean;
  heartbeatMs: number;
}

/** One stream's place in an execution's events. Whoever sends them pulls each one when it can take it. */
export class Reader {
  /** Called when `next` may have something new. */
  onWake: () => void = () => {};
  /** As whom this stream writes, acknowledges and resizes. */
  caller: Caller;
  readonly #autoAck: boolean;
  readonly #heartbeat: NodeJS.Timeout;
  #cursor: number;
  #stage: "record" | "output" | "exited" | "ended" = "record";
  #inputVersion = 0;
  #heartbeatDue = false;
  #fault: unknown;

  constructor(
    readonly execution: Execution,
    options: ReaderOptions,
    call: Call,
  ) {
    const { caller, cursor } = options;
    execution.checkCursor(cursor);
    const end = (fault: Fault): void => this.fail(fault);
    if (caller) {
      execution.claim(caller, options.takeover, cursor);
      execution.attend(call);
      execution.endOwnerStream?.(
        new Fault("ABORTED", "this stream was replaced by a newer one with the same owner key"),
      );
      execution.endOwnerStream = end;
    }
    this.caller = caller ? { key: caller.key, epoch: execution.ownership.epoch } : { key: "", epoch: 0 };
    this.#autoAck = caller !== undefined && options.autoAck;
    this.#cursor = cursor;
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
    return this.execution.output.end - this.#cursor;
  }

  /** Makes `next` throw. */
  fail(fault: unknown): void {
    this.#fault ??= fault;
    this.onWake();
  }

  /** Asking for the next event says that the last one has been handed on, so its views may be reused. */
  next(maxBytes: number): ReaderEvent | undefined {
    if (this.#fault) throw this.#fault;
    if (this.#autoAck && this.execution.ownership.owned && this.caller.epoch === this.execution.ownership.epoch)
      this.execution.acknowledge(this.#cursor);
    const event = this.#nextNews(maxBytes) ?? (this.#heartbeatDue ? { kind: "heartbeat" } : undefined);
    if (event) {
      this.#heartbeatDue = false;
      this.#heartbeat.refresh();
    }
    return event;
  }

  #nextNews(maxBytes: number): ReaderEvent | undefined {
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
    if (this.#cursor < output.end) {
      const piece = output.piece(this.#cursor, exitCursor ?? output.end, maxBytes);
      this.#cursor = piece.cursor;
      if (piece.kind === "gap") execution.gapSent = true;
      return piece;
    }
    if (execution.active) return undefined;
    this.#stage = "ended";
    return { kind: "end", execution };
  }
}
