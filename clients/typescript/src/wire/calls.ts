// One attempt at a call, made by the generated client of its service.
import {
  create,
  type DescMessage,
  type DescMethod,
  type DescService,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { type CallOptions, ConnectError, createClient } from "@connectrpc/connect";
import { CallWatch, type PartialMessage } from "@guestwire/transport/calls";
import { aborted, brokenReply, invalid, VMError } from "../error.ts";
import { Deferred, onAbort, throwIfAborted } from "../waiting.ts";
import { BackendError, Overdue, toVMError } from "./errors.ts";
import type { Link } from "./link.ts";
import { Outbox } from "./outbox.ts";

/** Room for a record with the largest arguments, environment and lists of processes. */
const MAX_RECORD_BYTES = 8 * 1024 * 1024;
// More than the largest input credit that the client uses.
const MAX_UNREAD_REQUEST_BYTES = 96 * 1024 * 1024;
const PATIENCE_CHECK_MS = 1000;
const SLOW_MESSAGE_MS = 50;
/** How long a stream may stay open after its last message. */
const FINISH_WAIT_MS = 5000;

export class Attempt<In extends DescMessage = DescMessage, Out extends DescMessage = DescMessage> {
  readonly watch: CallWatch;
  /** How much of its patience is used up. */
  waitedMs = 0;
  /** Set while its reader holds the stream back. */
  pause: Deferred<void> | undefined;

  constructor(
    readonly method: DescMethod & { input: In; output: Out },
    /** For a bidirectional call, its first message. */
    readonly request: MessageInitShape<In>,
    readonly signal: AbortSignal | undefined,
    /** For a unary call, how long the answer may take. For a stream, how long it may be silent. */
    public patienceMs: number,
    /** How much a message of the answer may hold beside a record. */
    dataBytes = 0,
  ) {
    this.watch = new CallWatch(MAX_RECORD_BYTES + dataBytes);
  }
}

/** What a stream's reader may do while it is open. */
export interface StreamControl<In extends DescMessage = DescMessage> {
  /** Adds to a bidirectional call's request. Its data must stay unchanged until `left` is called, which may be never. */
  write(message: MessageInitShape<In>, dataBytes?: number, left?: () => void): void;
  /** Holds back this answer alone. */
  pause(): void;
  resume(): void;
}

/** What it throws ends the call. */
export interface StreamReader<Out extends DescMessage> {
  /** Returns true for a message after which nothing more is needed. */
  message(message: MessageShape<Out>): unknown;
  /** Shown what has arrived of the next message, while that is slow to come and when the call is lost. */
  partial?(partial: PartialMessage): void;
}

type ClientMethod = (request: unknown, options: CallOptions) => unknown;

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
      if (await read(attempt, messages, reader)) this.#open.delete(attempt);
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
    // The link goes first, so that it need not reset each call.
    const closed = this.#link.close();
    for (const attempt of this.#open) cancel(attempt, reason);
    return closed;
  }

  /** Returns the way to stop listening to its signal. */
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
    return onAbort(signal, () => cancel(attempt, aborted(signal as AbortSignal)));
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

  /** Lets a stream end by itself, since an HTTP/2 server allows only so many resets. */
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
    const explained = toVMError(error);
    if (explained instanceof BackendError) return explained;
    try {
      // Each transport reports in a way of its own that it could not encode the request.
      toBinary(method.input, create(method.input, request));
      return explained;
    } catch (cause) {
      return new VMError("INVALID_ARGUMENT", (cause as Error).message, {}, { cause });
    }
  }

  // One timer serves all calls. Its ticks are counted, so a caller that was itself suspended does not blame the backend.
  #checkPatience(): void {
    for (const attempt of this.#open) {
      attempt.waitedMs = attempt.pause ? 0 : attempt.waitedMs + PATIENCE_CHECK_MS;
      if (attempt.waitedMs <= attempt.patienceMs) continue;
      const { name, methodKind } = attempt.method;
      const problem = methodKind === "unary" ? `${name} got no answer in` : "the stream was silent for";
      cancel(attempt, new Overdue(`${problem} ${attempt.patienceMs} ms`));
    }
    if (this.#open.size > 0) return;
    clearInterval(this.#patienceTimer);
    this.#patienceTimer = undefined;
  }
}

/** Resolves with true at the end of the answer, and with false if the reader needs no more. */
async function read<Out extends DescMessage>(
  attempt: Attempt,
  messages: AsyncIterator<MessageShape<Out>>,
  reader: StreamReader<Out>,
): Promise<boolean> {
  const { watch } = attempt;
  let received = 0;
  let lost: Error | undefined;
  let askedAt = performance.now();
  const showPartial = (): void => {
    // A message that the transport has taken may still be on its way here, and comes first.
    const partial = reader.partial && !attempt.pause && watch.answer.taken === received && watch.answer.partial;
    if (partial && !watch.cancelled) reader.partial?.(partial);
  };
  watch.onBytes = () => {
    attempt.waitedMs = 0;
    if (performance.now() - askedAt < SLOW_MESSAGE_MS) return;
    try {
      showPartial();
    } catch (error) {
      cancel(attempt, error as Error);
    }
  };
  // A reader that holds the stream back would not otherwise learn that it is lost.
  watch.onLost = (error) => {
    lost = error;
    if (attempt.pause) cancel(attempt, error);
  };
  const salvage = (error: unknown): never => {
    showPartial();
    throw error;
  };
  for (;;) {
    const next = await messages.next().catch(salvage);
    if (watch.cancelled) throw watch.cancelled;
    if (next.done) return true;
    received++;
    if (reader.message(next.value) === true) return false;
    if (attempt.pause && (lost ?? watch.cancelled)) throw lost;
    if (attempt.pause) await attempt.pause.promise;
    askedAt = performance.now();
  }
}

function controlOf<In extends DescMessage>(attempt: Attempt, outbox: Outbox<MessageInitShape<In>>): StreamControl<In> {
  return {
    write: (message, dataBytes, left) => {
      outbox.push(message, dataBytes, left);
      if (outbox.bytes > MAX_UNREAD_REQUEST_BYTES) cancel(attempt, brokenReply("it does not read what it asks for"));
    },
    pause: () => {
      attempt.pause ??= new Deferred();
    },
    resume: () => resume(attempt),
  };
}

function resume(attempt: Attempt): void {
  attempt.pause?.resolve();
  attempt.pause = undefined;
}

function cancel(attempt: Attempt, reason: Error): void {
  attempt.watch.cancel(reason);
  resume(attempt);
}

export function checkToken(token: string | undefined): void {
  if (token !== undefined && !/^[!-~]+$/.test(token)) {
    throw invalid("token", "must be printable ASCII, with no space or line end, and not empty");
  }
}
