import { Code, ConnectError, type ContextValues, createContextKey, createContextValues } from "@connectrpc/connect";
import { MessageQueue } from "./message-queue.ts";

/** Enough for the largest Exec result together with its record. */
const DEFAULT_MAX_MESSAGE_BYTES = 72 * 1024 * 1024;
const MAX_TIMER_MS = 2 ** 31 - 1;
const KEY = createContextKey<CallWatch | undefined>(undefined);
const nothing = (): void => {};

/**
 * A stream of requests that can also be polled. A transport can then put several messages in one write, without
 * awaiting each.
 */
export interface ReadyMessages<Message> extends AsyncIterable<Message> {
  /** Returns the next message if one is available at once. */
  takeReady?(): Message | undefined;
}

/**
 * A side channel between the caller and the transport for one call. It carries what Connect's interface has no place
 * for: whether the request was sent, the progress of the answer, and cancellation. The caller passes it in the call's
 * context.
 */
export class CallWatch {
  /** Whether any part of the request may have been sent. */
  sent = false;
  /** The answer's messages that have arrived, and that the transport has not yet passed on. */
  readonly answer: MessageQueue;
  /** The reason given to `cancel`. */
  cancelled: Error | undefined;
  /** Set by the caller, and called whenever bytes of the answer arrive. */
  onBytes: (() => void) | undefined;
  /**
   * Set by the caller, and called as soon as the call is lost. The answer's stream reports the loss only after the
   * queued messages.
   */
  onLost: ((error: ConnectError) => void) | undefined;
  /** Set by the transport, and called by `cancel`. */
  onCancel: ((reason: Error) => void) | undefined;

  constructor(readonly maxMessageBytes = DEFAULT_MAX_MESSAGE_BYTES) {
    this.answer = new MessageQueue(maxMessageBytes);
  }

  /** Returns the watch that the caller put in the call's context, or a new one if there is none. */
  static of(values: ContextValues | undefined): CallWatch {
    return values?.get(KEY) ?? new CallWatch();
  }

  /** Returns the `contextValues` that pass this watch to a transport. */
  toContext(): ContextValues {
    return createContextValues().set(KEY, this);
  }

  /** Ends the call as an abort signal would, without the cost of an AbortController for each call. */
  cancel(reason: Error): void {
    if (this.cancelled) return;
    this.cancelled = reason;
    this.onCancel?.(reason);
  }

  /** Cancels the call when the signal fires or the timeout passes. Returns a function that removes both triggers. */
  cancelAt(signal: AbortSignal | undefined, timeoutMs: number | undefined): () => void {
    if (!signal && !timeoutMs) return nothing;
    const abort = (): void => this.cancel(ConnectError.from(signal?.reason, Code.Canceled));
    const expire = (): void => this.cancel(new ConnectError("the operation timed out", Code.DeadlineExceeded));
    const timer = timeoutMs && timeoutMs > 0 && timeoutMs <= MAX_TIMER_MS ? setTimeout(expire, timeoutMs) : undefined;
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    return () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    };
  }
}
