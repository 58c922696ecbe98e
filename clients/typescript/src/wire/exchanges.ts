// One attempt at a call, in the Connect protocol with binary messages and no compression.
import type { DescMethod } from "@bufbuild/protobuf";
import { aborted, brokenReply, invalid, type VMError } from "../error.ts";
import { after, onAbort, throwIfAborted } from "../waiting.ts";
import { ByteQueue } from "./byte-queue.ts";
import { EventReader, type EventSink, endedEarly } from "./event-reader.ts";
import { type Exchange, type Link, LinkError } from "./link.ts";
import { BackendError, errorOfResponse, MAX_ERROR_BYTES } from "./rpc-error.ts";

const QUIET_CHECKS = 3;

export interface Attempt {
  method: DescMethod;
  body: Uint8Array;
  signal: AbortSignal | undefined;
  /** For a unary call, how long the answer may take. For a stream, how long it may be silent. */
  patienceMs: number;
  /** Set by the attempt, once it has begun. */
  exchange?: Exchange;
}

/** The connection seems alive, but this call is not being answered. */
export class Overdue extends LinkError {}

/** What a stream's reader may do while it is open. */
export type StreamControl = Pick<Exchange, "write" | "pause" | "resume">;

interface BodyReader {
  data(bytes: Uint8Array): void;
  end(): void;
}

export class Exchanges {
  token: string | undefined;
  readonly #link: Link;
  readonly #open = new Set<(error: VMError) => void>();
  #closed: VMError | undefined;

  constructor(link: Link, token: string | undefined) {
    this.#link = link;
    this.token = token;
  }

  unary(attempt: Attempt, maxBytes: number): Promise<Uint8Array> {
    return this.#run(attempt, "application/proto", (resolve, fail) => {
      const overdue = (): void => fail(new Overdue(`${attempt.method.name} got no answer in ${attempt.patienceMs} ms`));
      return { ...collect(maxBytes, resolve), stop: after(attempt.patienceMs, overdue) };
    });
  }

  /** Resolves after the `end` event. */
  stream(attempt: Attempt, sinkFor: (control: StreamControl) => EventSink): Promise<void> {
    return this.messages(attempt, (control) => new EventReader(sinkFor(control)));
  }

  /** Any streaming call. Resolves when its reader has seen the end. */
  messages(
    attempt: Attempt,
    readerFor: (control: StreamControl) => Pick<EventReader, "push" | "ended">,
  ): Promise<void> {
    return this.#run(attempt, "application/connect+proto", (resolve, fail) => {
      let quiet = 0;
      let paused = false;
      const setPaused = (value: boolean): void => {
        paused = value;
        attempt.exchange?.[value ? "pause" : "resume"]();
      };
      const reader = readerFor({
        write: (parts, left) => attempt.exchange?.write(parts, left),
        pause: () => setPaused(true),
        resume: () => setPaused(false),
      });
      const check = (): void => {
        quiet = paused ? 0 : quiet + 1;
        if (quiet > QUIET_CHECKS) fail(new Overdue(`the stream was silent for ${attempt.patienceMs} ms`));
      };
      const watch = setInterval(check, Math.min(attempt.patienceMs / QUIET_CHECKS, 2 ** 30));
      return {
        data: (bytes) => {
          quiet = 0;
          reader.push(bytes);
          if (!reader.ended) return;
          attempt.exchange?.finish();
          resolve();
        },
        end: () => fail(endedEarly()),
        stop: () => clearInterval(watch),
      };
    });
  }

  /** Fails every open call, and every later one, with `reason`. */
  close(reason: VMError): Promise<void> {
    this.#closed = reason;
    // The link goes first, so that it need not reset each call.
    const closed = this.#link.close();
    for (const fail of this.#open) fail(reason);
    return closed;
  }

  #run<T>(
    attempt: Attempt,
    contentType: string,
    readerFor: (resolve: (value: T) => void, fail: (error: unknown) => void) => BodyReader & { stop(): void },
  ): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const { method, body, signal } = attempt;
      if (this.#closed) throw this.#closed;
      throwIfAborted(signal);
      const end = (): void => {
        this.#open.delete(fail);
        stopListening();
        success.stop();
      };
      const fail = (error: unknown): void => {
        if (!this.#open.has(fail)) return;
        end();
        if (error instanceof BackendError) exchange.finish();
        else exchange.cancel();
        reject(error);
      };
      const guarded = (step: () => void): void => {
        try {
          step();
        } catch (error) {
          fail(error);
        }
      };
      const success = readerFor((value) => {
        end();
        resolve(value);
      }, fail);
      let reader: BodyReader = { data: () => fail(brokenReply("it sent no headers")), end: () => fail(endedEarly()) };
      const headers: Record<string, string> = { "content-type": contentType, "connect-protocol-version": "1" };
      if (this.token) headers.authorization = `Bearer ${this.token}`;
      const path = `/${method.parent.typeName}/${method.name}`;
      const exchange = this.#link.open(
        { path, headers, body, keepOpen: method.methodKind === "bidi_streaming" },
        {
          head: (status, type) => {
            if (status !== 200) reader = collect(MAX_ERROR_BYTES, (bytes) => fail(errorOfResponse(status, bytes)));
            else if (type.split(";")[0] === contentType) reader = success;
            else fail(brokenReply(`it answered with ${JSON.stringify(type.slice(0, 100))}; is it an agent?`));
          },
          data: (bytes) => guarded(() => reader.data(bytes)),
          end: () => guarded(() => reader.end()),
          fail,
        },
      );
      attempt.exchange = exchange;
      this.#open.add(fail);
      const stopListening = onAbort(signal, () => fail(aborted(signal as AbortSignal)));
    });
  }
}

function collect(maxBytes: number, done: (bytes: Uint8Array) => void): BodyReader {
  const queue = new ByteQueue();
  return {
    data: (bytes) => {
      queue.push(bytes);
      if (queue.length > maxBytes) throw brokenReply(`its answer is over the limit of ${maxBytes} bytes`);
    },
    end: () => done(queue.take(queue.length)),
  };
}

export function checkToken(token: string | undefined): void {
  if (token !== undefined && !/^[!-~]+$/.test(token)) {
    throw invalid("token", "must be printable ASCII, with no space or line end, and not empty");
  }
}
