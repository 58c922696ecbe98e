// Hardens Connect's transports against an untrusted backend. By themselves, they mistake a truncated answer for a
// complete or a malformed one, put no limit on what a message decodes to, and report a failed connection in the same
// way as an error from the server. A `Guard` sits between such a transport and its HTTP client, and adds these checks.
import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { endStreamFlag, errorFromJsonBytes } from "@connectrpc/connect/protocol-connect";
import { MESSAGE_HEADER_BYTES } from "./envelope.ts";
import { brokenAnswer, lostCall } from "./failures.ts";
import { checkFieldCount, unreadable } from "./field-limit.ts";
import { CallWatch } from "./watch.ts";

const MAX_ERROR_BYTES = 1024 * 1024;
// For an error response from a proxy, whose body holds no Connect error.
const CODE_BY_HTTP_STATUS = new Map([
  [401, Code.Unauthenticated],
  [403, Code.PermissionDenied],
  [404, Code.Unimplemented],
  [408, Code.Unavailable],
  [413, Code.ResourceExhausted],
  [429, Code.Unavailable],
  [501, Code.Unimplemented],
  [502, Code.Unavailable],
  [503, Code.Unavailable],
  [504, Code.Unavailable],
  [505, Code.Unimplemented],
]);

interface HttpResponse {
  status: number;
  header: Headers;
  /** Iterating must throw if the body is truncated. */
  body: AsyncIterable<Uint8Array>;
  /** The expected length of the body, for an HTTP client that does not check it. */
  bodyBytes?: number;
}

/** Makes one of Connect's transports for one call. Its HTTP client must pass the response through `guard.check`. */
type TransportFor = (guard: Guard) => Transport;

export function guardedTransport(transportFor: TransportFor): Transport {
  return {
    async unary(method, signal, timeoutMs, header, input, values) {
      const guard = new Guard(method, CallWatch.of(values), signal);
      try {
        return await transportFor(guard).unary(method, guard.signal, timeoutMs, header, input);
      } catch (error) {
        throw guard.explain(error);
      } finally {
        guard.release();
      }
    },
    async stream(method, signal, timeoutMs, header, input, values) {
      const guard = new Guard(method, CallWatch.of(values), signal);
      const fail = (error: unknown): never => {
        guard.release();
        throw guard.explain(error);
      };
      async function* explained<Message>(messages: AsyncIterable<Message>): AsyncGenerator<Message> {
        try {
          yield* messages;
          guard.release();
        } catch (error) {
          fail(error);
        }
      }
      const response = await transportFor(guard).stream(method, guard.signal, timeoutMs, header, input).catch(fail);
      return { ...response, message: explained(response.message) };
    },
  };
}

/** Checks one call's HTTP response before Connect's transport reads it. */
export class Guard {
  readonly signal: AbortSignal;
  readonly release: () => void;
  /** True once the backend has finished its answer, with an error or with its last message. */
  answered = false;
  /** The error that `check`, or the body that it returned, has thrown. */
  #failure: unknown;

  constructor(
    private readonly method: DescMethod,
    readonly watch: CallWatch,
    signal: AbortSignal | undefined,
  ) {
    const abort = new AbortController();
    this.signal = abort.signal;
    this.release = watch.cancelAt(signal, undefined);
    watch.onCancel = (reason) => abort.abort(reason);
    if (watch.cancelled) abort.abort(watch.cancelled);
  }

  /**
   * Resolves with the response, whose body then yields only complete messages that are safe to decode. Rejects with the
   * call's error.
   */
  async check<Response extends HttpResponse>(responding: Promise<Response>): Promise<Response> {
    try {
      const response = await responding.catch(throwLost);
      const { status, header, body } = response;
      if (status !== 200) {
        const bytes = await readAll(body, MAX_ERROR_BYTES);
        this.answered = true;
        throw errorFromJsonBytes(bytes, undefined, errorOfStatus(status));
      }
      const unary = this.method.methodKind === "unary";
      const type = header.get("content-type") ?? "";
      if (type.split(";")[0] !== (unary ? "application/proto" : "application/connect+proto")) {
        throw brokenAnswer(`it answered with ${JSON.stringify(type.slice(0, 100))}; is it an agent?`);
      }
      // The headers of a unary answer are its first bytes. A stream reports each chunk as it is read.
      if (unary) this.watch.onBytes?.();
      return { ...response, body: this.#remembering(unary ? this.#message(response) : this.#messages(body)) };
    } catch (error) {
      this.#failure = error;
      throw error;
    }
  }

  /** Translates an error that Connect's transport has thrown into the error for the caller. */
  explain(error: unknown): unknown {
    if (this.watch.cancelled ?? this.#failure) return this.watch.cancelled ?? this.#failure;
    // The transport attaches the response's headers to an error that the backend sent. An error without them is one
    // that the transport raised itself.
    if (!(error instanceof ConnectError) || error.metadata.has("content-type")) return error;
    if (error.code === Code.DeadlineExceeded) return error;
    return unreadable(this.method.output, new Error(error.rawMessage, { cause: error }));
  }

  async *#remembering(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    try {
      yield* body;
    } catch (error) {
      this.#failure = error;
      throw error;
    }
  }

  async *#message({ body, bodyBytes = 0 }: HttpResponse): AsyncGenerator<Uint8Array> {
    const message = await readAll(body, this.watch.maxMessageBytes);
    if (message.length < bodyBytes) throw lostCall("the answer was cut short");
    this.answered = true;
    checkFieldCount(this.method.output, message);
    yield message;
  }

  async *#messages(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    const { answer } = this.watch;
    for await (const bytes of chunksOf(body)) {
      answer.push(bytes, endStreamFlag);
      this.watch.onBytes?.();
      for (let message = answer.take(); message; message = answer.take()) {
        this.answered = message[0] === endStreamFlag;
        if (!this.answered) checkFieldCount(this.method.output, message.subarray(MESSAGE_HEADER_BYTES));
        yield message;
        if (this.answered) return;
      }
    }
    throw lostCall("the answer was cut short");
  }
}

function throwLost(error: unknown): never {
  if (!(error instanceof ConnectError)) throw lostCall(error as Error);
  if (error.code === Code.DeadlineExceeded) throw error;
  throw lostCall(error.cause instanceof Error ? error.cause : error.rawMessage);
}

/**
 * Wraps a body so that leaving a loop over it early does not close it. The HTTP client finishes or resets the stream.
 */
function chunksOf(body: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  const chunks = body[Symbol.asyncIterator]();
  return { [Symbol.asyncIterator]: () => ({ next: () => chunks.next().catch(throwLost) }) };
}

/**
 * Reads a body into one growing buffer. With a list of chunks, a backend that sends one byte at a time would cost an
 * object for each byte.
 */
async function readAll(body: AsyncIterable<Uint8Array>, maxBytes: number): Promise<Uint8Array> {
  let whole = new Uint8Array();
  let length = 0;
  for await (const bytes of chunksOf(body)) {
    const end = length + bytes.length;
    if (end > maxBytes) throw brokenAnswer(`its answer is over the limit of ${maxBytes} bytes`);
    if (end > whole.length) {
      const before = whole.subarray(0, length);
      whole = new Uint8Array(Math.min(Math.max(end, 2 * length), maxBytes));
      whole.set(before);
    }
    whole.set(bytes, length);
    length = end;
  }
  return whole.subarray(0, length);
}

function errorOfStatus(status: number): ConnectError {
  const problem = `the answer was HTTP ${status}, and not an agent's: check the target and any proxy`;
  const code = CODE_BY_HTTP_STATUS.get(status);
  return code ? new ConnectError(problem, code) : brokenAnswer(problem);
}
