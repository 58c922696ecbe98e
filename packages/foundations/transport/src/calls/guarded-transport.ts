// Connect's own transports trust their server. They take a cut answer for a whole or a broken one, have no limit on
// what a message decodes to, and report a failed connection as they do the server's own error. This adds what a caller
// of an untrusted backend needs, between them and their HTTP client.
import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { endStreamFlag, errorFromJsonBytes } from "@connectrpc/connect/protocol-connect";
import { brokenAnswer, lostCall } from "./failures.ts";
import { checkFieldCount, unreadable } from "./field-limit.ts";
import { ENVELOPE_BYTES } from "./message-queue.ts";
import { CallWatch } from "./watch.ts";

const MAX_ERROR_BYTES = 1024 * 1024;
// For an answer that is a proxy's, and so has no Connect error in it.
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
  /** It must throw if the answer is cut short. */
  body: AsyncIterable<Uint8Array>;
  /** How long the body should be, where the HTTP client does not check that. */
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

/** Stands between one call's HTTP response and the transport that reads it. */
export class Guard {
  readonly signal: AbortSignal;
  readonly release: () => void;
  /** The backend has said all that it has to say: an error, or the end of its answer. */
  answered = false;
  /** What `check` has thrown. */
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

  /** Gives the response with a body of whole messages that are safe to decode, or rejects with the call's error. */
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
      return { ...response, body: this.#remembering(unary ? this.#message(response) : this.#messages(body)) };
    } catch (error) {
      this.#failure = error;
      throw error;
    }
  }

  /** The error for the caller, where the transport has thrown `error`. */
  explain(error: unknown): unknown {
    if (this.watch.cancelled ?? this.#failure) return this.watch.cancelled ?? this.#failure;
    // The transport adds the response's headers to an error that the backend sent. The rest are its own findings.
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
        if (!this.answered) checkFieldCount(this.method.output, message.subarray(ENVELOPE_BYTES));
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

/** Leaving the loop early leaves the body open, for the HTTP client to finish or reset. */
function chunksOf(body: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  const chunks = body[Symbol.asyncIterator]();
  return { [Symbol.asyncIterator]: () => ({ next: () => chunks.next().catch(throwLost) }) };
}

/** Into one growing buffer, since a backend that sends a byte at a time would otherwise cost an object for each. */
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
