import {
  create,
  type DescMessage,
  type DescService,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { type CallOptions, ConnectError, createClient } from "@connectrpc/connect";
import { aborted, brokenReply, invalid, VMError } from "../error.ts";
import { onAbort, throwIfAborted } from "../waiting.ts";
import type { Attempt } from "./attempt.ts";
import { BackendError, Overdue, toVMError } from "./errors.ts";
import type { Link } from "./link.ts";
import { Outbox } from "./outbox.ts";
import { controlOf, readStream, type StreamControl, type StreamReader } from "./streams.ts";

const PATIENCE_CHECK_MS = 1000;
/** How long a stream may stay open after its last message. */
const FINISH_WAIT_MS = 5000;

type ClientMethod = (request: unknown, options: CallOptions) => unknown;

/**
 * Makes single attempts at calls, through the generated client of each service, and fails those that get no answer in
 * time. It repeats nothing: `Channel` does that.
 */
export class Calls {
  token: string | undefined;
  readonly #link: Link;
  readonly #clients = new Map<DescService, Record<string, ClientMethod>>();
  readonly #open = new Set<Attempt>();
  #patienceTimer: ReturnType<typeof setInterval> | undefined;
  #closed: VMError | undefined;

  constructor(link: Link, token: string | undefined) {
    this.#link = link;
    this.token = token;
  }

  async unary<Out extends DescMessage>(attempt: Attempt<DescMessage, Out>): Promise<MessageShape<Out>> {
    const stopListening = this.#begin(attempt);
    attempt.watch.onBytes = () => {
      attempt.answerBegan = true;
    };
    try {
      return await (this.#invoke(attempt, attempt.request) as Promise<MessageShape<Out>>);
    } catch (error) {
      throw this.#explain(error, attempt);
    } finally {
      stopListening();
      this.#open.delete(attempt);
    }
  }

  /** Resolves at the end of the answer, or once the reader needs no more of it. */
  async stream<In extends DescMessage, Out extends DescMessage>(
    attempt: Attempt<In, Out>,
    readerFor: (control: StreamControl<In>) => StreamReader<Out>,
  ): Promise<void> {
    const stopListening = this.#begin(attempt);
    const outbox = new Outbox<MessageInitShape<In>>();
    const duplex = attempt.method.methodKind === "bidi_streaming";
    if (duplex) outbox.push(attempt.request);
    try {
      const reader = readerFor(controlOf(attempt, outbox));
      const answer = this.#invoke(attempt, duplex ? outbox : attempt.request) as AsyncIterable<MessageShape<Out>>;
      const messages = answer[Symbol.asyncIterator]();
      if (await readStream(attempt, messages, reader)) this.#open.delete(attempt);
      else this.#finish(attempt, messages);
    } catch (error) {
      const explained = this.#explain(error, attempt);
      this.#drop(attempt, explained as Error);
      throw explained;
    } finally {
      stopListening();
      outbox.end();
    }
  }

  /** Fails every open call, and every later one, with `reason`. */
  close(reason: VMError): Promise<void> {
    this.#closed = reason;
    clearInterval(this.#patienceTimer);
    // The link is closed first, so that it does not send a reset for each call.
    const closed = this.#link.close();
    for (const attempt of this.#open) attempt.cancel(reason);
    return closed;
  }

  /** Registers an attempt. Returns a function that stops listening to the attempt's signal. */
  #begin(attempt: Attempt): () => void {
    const { signal } = attempt;
    if (this.#closed) throw this.#closed;
    throwIfAborted(signal);
    this.#open.add(attempt);
    if (this.#patienceTimer === undefined) {
      this.#patienceTimer = setInterval(() => this.#checkPatience(), PATIENCE_CHECK_MS);
      // A browser's timers have no `unref`.
      this.#patienceTimer.unref?.();
    }
    return onAbort(signal, () => attempt.cancel(aborted(signal as AbortSignal)));
  }

  #invoke({ method, watch }: Attempt, request: unknown): unknown {
    let client = this.#clients.get(method.parent);
    if (!client) {
      client = createClient(method.parent, this.#link.transport) as Record<string, ClientMethod>;
      this.#clients.set(method.parent, client);
    }
    const headers = this.token ? { authorization: `Bearer ${this.token}` } : undefined;
    return (client[method.localName] as ClientMethod)(request, { headers, contextValues: watch.toContext() });
  }

  /**
   * Waits for the backend to end a stream that the reader is done with. Resetting it would be simpler, but an HTTP/2
   * server allows only a limited rate of resets.
   */
  #finish(attempt: Attempt, messages: AsyncIterator<unknown>): void {
    attempt.watch.onBytes = attempt.pause = undefined;
    attempt.waitedMs = 0;
    attempt.patienceMs = FINISH_WAIT_MS;
    const drop = (): void => this.#drop(attempt, brokenReply("its stream went on after its end"));
    messages.next().then(({ done }) => (done ? this.#open.delete(attempt) : drop()), drop);
  }

  #drop(attempt: Attempt, reason: Error): void {
    attempt.watch.cancel(reason);
    this.#open.delete(attempt);
  }

  #explain(thrown: unknown, { method, request, watch }: Attempt): unknown {
    const error = this.#closed ?? watch.cancelled ?? thrown;
    if (!(error instanceof ConnectError)) return error;
    const explained = toVMError(error, method);
    if (explained instanceof BackendError) return explained;
    try {
      // Each transport reports a request that cannot be encoded in its own way, so the encoding is tried again here to
      // find out.
      toBinary(method.input, create(method.input, request));
      return explained;
    } catch (cause) {
      return new VMError("INVALID_ARGUMENT", (cause as Error).message, {}, { cause });
    }
  }

  // One timer serves all calls. Time is counted in its ticks, so that time in which this process was suspended does not
  // count against the backend.
  #checkPatience(): void {
    for (const attempt of this.#open) {
      attempt.waitedMs = attempt.pause ? 0 : attempt.waitedMs + PATIENCE_CHECK_MS;
      if (attempt.waitedMs <= attempt.patienceMs) continue;
      const { name, methodKind } = attempt.method;
      const problem = methodKind === "unary" ? `${name} got no answer in` : "the stream was silent for";
      attempt.cancel(new Overdue(`${problem} ${attempt.patienceMs} ms`));
    }
    if (this.#open.size > 0) return;
    clearInterval(this.#patienceTimer);
    this.#patienceTimer = undefined;
  }
}

export function checkToken(token: string | undefined): void {
  if (token !== undefined && !/^[!-~]+$/.test(token)) {
    throw invalid("token", "must be printable ASCII, with no space or line end, and not empty");
  }
}
