import type {
  DescMessage,
  DescMethod,
  DescMethodStreaming,
  DescMethodUnary,
  MessageInitShape,
  MessageShape,
} from "@bufbuild/protobuf";
import type { Call } from "../call.ts";
import type { Reader } from "../engine/reader.ts";
import { Fault } from "../fault.ts";
import type { PiecedAnswer } from "./answers/pieces.ts";

/** One Stream or Attach call. */
export interface EventCall {
  /** Handles each request message in order. The first message yields the reader whose events form the answer. */
  receive(message: unknown): Promise<Reader> | undefined;
  /** Adds what is known about the execution to an error. */
  explain(error: unknown): unknown;
}

/** A method's behaviour, independent of any wire, so that frames and HTTP serve the same thing. */
export type Route =
  | {
      kind: "unary";
      method: DescMethod;
      handle(request: unknown, call: Call): unknown;
      /** Adds to an error what is known about the request's subject. */
      explain?(request: unknown, error: unknown): unknown;
      /**
       * True if the handler keeps none of the request's bytes once `handle` has settled, so that their buffer can be
       * reused.
       */
      borrows?: boolean;
      /**
       * For a call with side effects and a large answer: an upper bound on the answer's size, which is reserved before
       * the call runs.
       */
      answerBytes?(request: unknown): number;
    }
  | { kind: "events"; method: DescMethod; open(call: Call): EventCall }
  | {
      kind: "stream";
      method: DescMethod;
      open(call: Call, send: Send<object>): StreamCall<unknown>;
      /** True if the handler keeps none of a message's bytes once `receive` has settled. */
      borrows?: boolean;
      /**
       * True if the call has no side effects, so that it may be cut off when its caller has stopped reading and memory
       * is short.
       */
      evictable?: boolean;
      /** The memory that each call holds and that its handler does not charge for. */
      heldBytes?: number;
    };

/**
 * Sends one message. Resolves when the message has been sent and its bytes may be reused. Rejects if the call is over.
 */
export type Send<Response> = (message: Response) => Promise<void>;

/** One call of a streaming method other than Stream and Attach. */
export interface StreamCall<Request> {
  /**
   * Handles each request message in order. If it returns a promise, no further message is delivered until that settles.
   */
  receive(message: Request): Promise<void> | undefined;
  /** The request has ended. */
  ended?(): void;
  /** Settles when the answer is over. */
  done: Promise<void>;
}

export function streaming<I extends DescMessage, O extends DescMessage>(
  method: DescMethodStreaming<I, O>,
  open: (call: Call, send: Send<MessageInitShape<O>>) => StreamCall<MessageShape<I>>,
): Route & { kind: "stream" } {
  return { kind: "stream", method, open: open as never };
}

/** A method with one request and a stream of responses. The answer is over when `handle` settles. */
export function serverStreaming<I extends DescMessage, O extends DescMessage>(
  method: DescMethodStreaming<I, O>,
  handle: (request: MessageShape<I>, call: Call, send: Send<MessageInitShape<O>>) => Promise<void>,
): Route & { kind: "stream" } {
  return streaming(method, (call, send) => {
    let begin: ((answering: Promise<void>) => void) | undefined;
    return {
      done: new Promise((resolve) => {
        begin = resolve;
      }),
      receive: (request) => {
        if (!begin) throw new Fault("PROTOCOL_ERROR", `${method.name} takes one request`);
        begin(handle(request, call, send));
        begin = undefined;
        return undefined;
      },
    };
  });
}

/** The value that a unary handler returns. */
export type Result<O extends DescMessage> = MessageInitShape<O> | PiecedAnswer<MessageInitShape<O>>;

export function unary<I extends DescMessage, O extends DescMessage>(
  method: DescMethodUnary<I, O>,
  handle: (request: MessageShape<I>, call: Call) => Result<O> | Promise<Result<O>>,
): Route & { kind: "unary" } {
  return { kind: "unary", method, handle: handle as (request: unknown, call: Call) => unknown };
}

export function pathOf(method: DescMethod): string {
  return `/${method.parent.typeName}/${method.name}`;
}
