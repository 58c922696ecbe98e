import { Code, ConnectError, type ContextValues, createContextKey, createContextValues } from "@connectrpc/connect";
import { MessageQueue } from "./message-queue.ts";

/** The largest Exec result, and its record. */
const DEFAULT_MAX_MESSAGE_BYTES = 72 * 1024 * 1024;
const MAX_TIMER_MS = 2 ** 31 - 1;
const KEY = createContextKey<CallWatch | undefined>(undefined);
const nothing = (): void => {};

/** A stream of requests may offer this too. A transport can then fill one write with several, without waiting for each. */
export interface ReadyMessages<Message> extends AsyncIterable<Message> {
  /** Like the iterator's `next`, for a message that is there now. */
  takeReady?(): Message | undefined;
}

/** What a caller and a transport tell each other about one call, for which Connect's interface has no place. */
export class CallWatch {
  /** Whether any of the request may have left. */
  sent = false;
  /** The answer's messages that have arrived, and that the transport has not yet passed on. */
  readonly answer: MessageQueue;
  /** The reason given to `cancel`. */
  cancelled: Error | undefined;
  /** Set by the caller: some bytes of the answer have arrived. */
  onBytes: (() => void) | undefined;
  /** Set by the caller: the call is lost. It would otherwise learn that only after the messages that are waiting. */
  onLost: ((error: ConnectError) => void) | undefined;
  /** Set by the transport. */
  onCancel: ((reason: Error) => void) | undefined;

  constructor(readonly maxMessageBytes = DEFAULT_MAX_MESSAGE_BYTES) {
    this.answer = new MessageQueue(maxMessageBytes);
  }

  /** The watch that a caller has given, or else a new one. */
  static of(values: ContextValues | undefined): CallWatch {
    return values?.get(KEY) ?? new CallWatch();
  }

  /** For a call's `contextValues`. */
  toContext(): ContextValues {
    return createContextValues().set(KEY, this);
  }

  /** Ends the call as a signal would, and spares each call the cost of an AbortController. */
  cancel(reason: Error): void {
    if (this.cancelled) return;
    this.cancelled = reason;
    this.onCancel?.(reason);
  }

  /** Cancels the call when the signal fires or the time is up. Returns the way to stop that. */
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
