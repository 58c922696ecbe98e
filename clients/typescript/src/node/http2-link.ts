import type { ClientHttp2Stream } from "node:http2";
import {
  DialError,
  SessionManager,
  type TargetTransportOptions as SessionOptions,
  type Target,
} from "@guestwire/transport";
import { brokenReply, type VMError } from "../error.ts";
import { type Exchange, type Link, LinkError, type LinkRequest, type Receiver } from "../wire/link.ts";
import { joinFrames } from "./join-frames.ts";

const FINISH_WAIT_MS = 5000;
// More than the largest input credit that the client uses, with the largest start before it.
const MAX_UNREAD_REQUEST_BYTES = 96 * 1024 * 1024;

/** The link of Node: core HTTP/2 on any target. */
export class Http2Link implements Link {
  readonly duplex = true;
  readonly #target: Target;
  readonly #sessions: SessionManager;

  constructor(target: Target, options: SessionOptions) {
    this.#target = target;
    this.#sessions = new SessionManager(target, options);
  }

  open(request: LinkRequest, receiver: Receiver): Exchange {
    const prefix = this.#target.kind === "http" ? this.#target.prefix : "";
    return new Http2Exchange(this.#sessions, prefix + request.path, request, receiver);
  }

  setResumable(resumable: boolean): void {
    if (this.#target.kind === "command") this.#sessions.redial = resumable;
  }

  close(): Promise<void> {
    return this.#sessions.close();
  }
}

class Http2Exchange implements Exchange {
  readonly #sessions: SessionManager;
  readonly #dialing = new AbortController();
  readonly #arrived: Buffer[] = [];
  #receiver: Receiver | undefined;
  #stream: ClientHttp2Stream | undefined;

  constructor(sessions: SessionManager, path: string, request: LinkRequest, receiver: Receiver) {
    this.#sessions = sessions;
    this.#receiver = receiver;
    sessions.request("POST", path, request.headers, this.#dialing).then(
      (stream) => this.#begin(stream, request),
      (error) => this.#fail(toLinkError(error)),
    );
  }

  get sent(): boolean {
    return this.#stream !== undefined;
  }

  write(parts: readonly Uint8Array[], left?: () => void): void {
    const stream = this.#stream;
    if (!stream?.writable) return;
    stream.cork();
    for (const part of parts)
      stream.write(part, left && part === parts.at(-1) ? (error) => error || left() : undefined);
    stream.uncork();
    if (stream.writableLength > MAX_UNREAD_REQUEST_BYTES) this.#fail(brokenReply("it does not read what it asks for"));
  }

  pause(): void {
    this.#stream?.pause();
  }

  resume(): void {
    this.#stream?.resume();
  }

  // A reset would be simpler, but a server allows only so many of them.
  finish(): void {
    this.#receiver = undefined;
    const stream = this.#stream;
    if (!stream || stream.closed || (stream.readableEnded && stream.writableFinished)) return;
    stream.resume().end();
    const timer = setTimeout(() => this.cancel(), FINISH_WAIT_MS).unref();
    stream.once("close", () => clearTimeout(timer));
  }

  cancel(): void {
    this.#receiver = undefined;
    if (this.#stream) this.#sessions.cancel(this.#stream);
    else this.#dialing.abort();
  }

  #begin(stream: ClientHttp2Stream, request: LinkRequest): void {
    this.#stream = stream;
    let failure: Error | undefined;
    let missingBytes = 0;
    stream.on("error", (error) => {
      failure = error;
    });
    if (!this.#receiver) {
      this.cancel();
      return;
    }
    stream.on("response", (headers) => {
      this.#sessions.notifyResponseByteRead(stream);
      missingBytes = Number(headers["content-length"] ?? 0);
      this.#receiver?.head(headers[":status"] ?? 0, headers["content-type"] ?? "");
      // Not sooner: over a pipe, Node would emit the first data ahead of "response".
      stream.on("data", (bytes: Buffer) => {
        this.#sessions.notifyResponseByteRead(stream);
        missingBytes -= bytes.length;
        if (this.#arrived.push(bytes) === 1) process.nextTick(() => this.#deliver());
      });
    });
    stream.on("end", () => {
      this.#deliver();
      // Node also emits "end" for a stream that was cut, and a cut protobuf message may well parse.
      if (stream.rstCode || stream.destroyed || missingBytes > 0) this.#fail(cut());
      const receiver = this.#receiver;
      if (!receiver) return;
      this.finish();
      receiver.end();
    });
    const cut = (): VMError =>
      toLinkError(this.#sessions.failureOf(stream) ?? failure ?? new Error("the connection was closed"));
    stream.on("close", () => this.#receiver && this.#fail(cut()));
    // Its "close" may have come while it was being awaited.
    if (stream.destroyed) this.#fail(cut());
    else if (request.keepOpen) stream.write(request.body);
    else stream.end(request.body);
  }

  #deliver(): void {
    for (const bytes of joinFrames(this.#arrived.splice(0))) this.#receiver?.data(bytes);
  }

  #fail(error: VMError): void {
    const receiver = this.#receiver;
    if (!receiver) return;
    this.cancel();
    receiver.fail(error);
  }
}

function toLinkError(cause: Error): LinkError {
  return new LinkError(cause.message, cause instanceof DialError && cause.permanent, cause);
}
