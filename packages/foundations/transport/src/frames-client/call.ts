import {
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { EndSchema, ErrorDetailSchema } from "@guestwire/protocol";
import { MESSAGE_HEADER_BYTES } from "../calls/envelope.ts";
import { brokenAnswer, lostCall } from "../calls/failures.ts";
import { checkFieldCount, unreadable } from "../calls/field-limit.ts";
import type { CallWatch, ReadyMessages } from "../calls/watch.ts";
import type { CallHandler, FrameCall, Outgoing } from "../frames/call.ts";
import { encodeRequest } from "./encode.ts";

/**
 * The flow-control window for an answer: how many bytes may be in transit or queued for the caller. A message that is
 * still arriving does not count.
 */
export const ANSWER_CREDIT_BYTES = 4 * 1024 * 1024;
/** Credit is returned in steps of this size, or sooner when it can share a write with a part of the request. */
const CREDIT_STEP_BYTES = (ANSWER_CREDIT_BYTES * 3) / 8;
const END: Outgoing = { end: new Uint8Array() };
const DONE = { done: true, value: undefined } as const;
const READ_OPTIONS = { readUnknownFields: false };

type Request = MessageInitShape<DescMessage>;

/** What a call needs of its session. */
export interface CallOwner {
  /** Called when the call is over. If `reset` is true, the backend does not know that yet and must be sent a RESET. */
  release(call: ClientCall<DescMessage>, reset: boolean): void;
}

/**
 * The caller's side of one call in frames. It sends the request's messages, and returns the answer's messages one by
 * one.
 */
export class ClientCall<Answer extends DescMessage> implements CallHandler {
  /** Set when the call is opened on the connection. Until then it waits for a free call slot. */
  frames: FrameCall | undefined;
  /** The request's next data, once it is available. */
  #outgoing: Outgoing | undefined;
  /** The source of the request's further messages. If there is none, the request ends after `#outgoing`. */
  #source: { messages: ReadyMessages<Request>; iterator: AsyncIterator<Request>; asked: boolean } | undefined;
  #outcome: { error?: unknown } | undefined;
  #wake: (() => void) | undefined;
  #stopCancelling: (() => void) | undefined;

  constructor(
    private readonly method: DescMethod,
    readonly opening: Uint8Array,
    readonly watch: CallWatch,
    private readonly owner: CallOwner,
  ) {}

  /** Gives the call its one request message. */
  sendOne(request: Request): void {
    this.#outgoing = { data: this.#encode(request) };
  }

  sendAll(messages: ReadyMessages<Request>): void {
    this.#source = { messages, iterator: messages[Symbol.asyncIterator](), asked: false };
  }

  cancelAt(signal: AbortSignal | undefined, timeoutMs: number | undefined): void {
    const { watch } = this;
    watch.onCancel = (reason) => this.fail(reason);
    if (watch.cancelled) this.fail(watch.cancelled);
    else this.#stopCancelling = watch.cancelAt(signal, timeoutMs);
    if (this.#outcome) this.#stopCancelling?.();
  }

  /**
   * Returns the answer's next message. Messages that arrived before a failure are returned before the failure is
   * thrown, unless the call was cancelled.
   */
  async receive(): Promise<IteratorResult<MessageShape<Answer>, undefined>> {
    for (;;) {
      if (this.watch.cancelled) throw this.watch.cancelled;
      const bytes = this.watch.answer.take();
      if (bytes) {
        this.#giveCredit();
        return { done: false, value: this.#decode(bytes.subarray(MESSAGE_HEADER_BYTES)) };
      }
      if (this.#outcome?.error) throw this.#outcome.error;
      if (this.#outcome) return DONE;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
  }

  /** Abandons the call, and returns `error`. */
  fail(error: unknown): unknown {
    this.#finish(error, true);
    return error;
  }

  data(bytes: Buffer): void {
    try {
      this.watch.answer.push(bytes);
    } catch (error) {
      this.fail(error);
      return;
    }
    this.#giveCredit();
    if (this.watch.answer.waitingBytes > 0) this.#wake?.();
    this.watch.onBytes?.();
  }

  end(payload: Buffer): void {
    const error = payload.length > 0 ? errorOfEnd(payload) : undefined;
    const cut = !error && this.watch.answer.insideMessage;
    this.#finish(cut ? brokenAnswer("its answer ended inside a message") : error, false);
  }

  lost(failure: Error | undefined): void {
    const error = lostCall(failure ?? "the backend reset the call");
    this.#finish(error, false);
    this.watch.onLost?.(error);
  }

  next(): Outgoing | undefined {
    const outgoing = this.#outgoing;
    const source = this.#source;
    this.#outgoing = undefined;
    if (outgoing || !source) return outgoing ?? END;
    if (source.asked) return undefined;
    try {
      const ready = source.messages.takeReady?.();
      if (ready) return { data: this.#encode(ready) };
      source.asked = true;
      source.iterator
        .next()
        .then((result) => {
          source.asked = false;
          if (result.done) this.#source = undefined;
          else this.#outgoing = { data: this.#encode(result.value) };
          this.#giveCredit(1);
          this.frames?.wake();
        })
        .catch((error) => this.fail(ConnectError.from(error)));
    } catch (error) {
      this.fail(ConnectError.from(error));
    }
    return undefined;
  }

  #encode(request: Request): Uint8Array[] {
    try {
      return encodeRequest(this.method.input, request);
    } catch (cause) {
      throw ConnectError.from(cause, Code.Internal);
    }
  }

  #decode(bytes: Uint8Array): MessageShape<Answer> {
    const schema = this.method.output as Answer;
    try {
      checkFieldCount(schema, bytes);
      return fromBinary(schema, bytes, READ_OPTIONS);
    } catch (error) {
      throw this.fail(error instanceof ConnectError ? error : unreadable(schema, error));
    }
  }

  #giveCredit(leastBytes = CREDIT_STEP_BYTES): void {
    if (!this.frames || this.#outcome) return;
    const room = ANSWER_CREDIT_BYTES - this.watch.answer.waitingBytes - this.frames.receiveCredit;
    if (room >= leastBytes) this.frames.grant(room);
  }

  #finish(error: unknown, reset: boolean): void {
    if (this.#outcome) return;
    this.#outcome = { error };
    this.#outgoing = undefined;
    this.#stopCancelling?.();
    this.owner.release(this, reset);
    this.#source?.iterator.return?.().catch(() => {});
    this.#wake?.();
  }
}

function errorOfEnd(payload: Buffer): Error | undefined {
  try {
    const { status, message, detail } = fromBinary(EndSchema, payload);
    if (status === 0) return detail && brokenAnswer("it ended a call with success and with an error's detail");
    const error = new ConnectError(message, status in Code ? status : Code.Unknown);
    // The detail is attached in the same form as Connect's own transports use.
    if (detail) error.details = [{ type: ErrorDetailSchema.typeName, value: toBinary(ErrorDetailSchema, detail) }];
    return error;
  } catch (cause) {
    return unreadable(EndSchema, cause);
  }
}
