import {
  type DialRequestSchema,
  type DialResponseSchema,
  MAX_TUNNEL_DATA_BYTES,
  TunnelService,
} from "@guestwire/protocol";
import { brokenReply, VMError } from "../error.ts";
import { Deferred, onAbort, throwIfAborted } from "../waiting.ts";
import { Attempt } from "../wire/attempt.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";
import type { StreamControl } from "../wire/streams.ts";
import type { EndpointFields } from "./endpoint.ts";

export interface ConnectionSink {
  /** The connection is made. False asks for no data until `resume`. */
  made?(): boolean;
  /** False asks for no more until `resume`. */
  data(bytes: Uint8Array): boolean;
  eof(): void;
  /** The tunnel broke after it was made, or was closed. */
  fail(error: VMError): void;
}

export function needDuplex(channel: Channel): void {
  if (!channel.duplex)
    throw new VMError("UNSUPPORTED", `a tunnel needs HTTP/2 in both directions, which ${channel.target} lacks`);
}

/** One Dial call. It is made again only while the guest has not answered, when no byte has been sent. */
export class GuestConnection {
  /** Resolves when a connection that was made is over, however it ended. */
  readonly over: Promise<void>;
  readonly #over = new Deferred<void>();
  readonly #sink: ConnectionSink;
  readonly #closing = new AbortController();
  readonly #writes = new Set<(error?: VMError) => void>();
  #control: StreamControl<typeof DialRequestSchema> | undefined;
  #failure: VMError | undefined;

  constructor(sink: ConnectionSink) {
    this.#sink = sink;
    this.over = this.#over.promise;
  }

  /** `request` says where to connect, or which of a listener's connections to take. */
  async open(channel: Channel, request: EndpointFields | { accept: string }, signal?: AbortSignal): Promise<void> {
    needDuplex(channel);
    throwIfAborted(signal);
    const stopListening = onAbort(signal, () => this.#closing.abort(signal?.reason));
    try {
      for (const retries = new Retries(channel); ; ) {
        const patienceMs = channel.patienceMs(channel.limit("heartbeatMs"));
        const attempt = new Attempt(TunnelService.method.dial, request, this.#closing.signal, patienceMs);
        retries.begin(attempt);
        try {
          return await this.#dial(channel, attempt);
        } catch (error) {
          await retries.after(error, attempt);
        }
      }
    } finally {
      stopListening();
    }
  }

  /** Resolves when the bytes have left. A write of over 1 MiB must have done so before the next is made. */
  async write(data: Uint8Array): Promise<void> {
    for (let at = 0; at < data.length; at += MAX_TUNNEL_DATA_BYTES) {
      await this.#send({ data: data.subarray(at, at + MAX_TUNNEL_DATA_BYTES) });
    }
  }

  end(): Promise<void> {
    return this.#send({ eof: true });
  }

  resume(): void {
    this.#control?.resume();
  }

  close(): void {
    this.#closing.abort(new VMError("ABORTED", "the tunnel was closed by this client"));
  }

  #dial(channel: Channel, attempt: Attempt<typeof DialRequestSchema, typeof DialResponseSchema>): Promise<void> {
    const made = new Deferred<void>();
    let ended = false;
    channel.calls
      .stream(attempt, (control) => ({
        message: ({ data, eof }) => {
          if (!this.#control && this.#sink.made?.() === false) control.pause();
          this.#control = control;
          made.resolve();
          if (ended && data.length > 0) throw brokenReply("it sent data after eof");
          if (data.length > 0 && !this.#sink.data(data)) control.pause();
          if (!eof || ended) return;
          ended = true;
          // A sink that has seen the end never asks for more, and the call's own end is still to come.
          control.resume();
          this.#sink.eof();
        },
      }))
      .then(() => {
        if (!ended) throw brokenReply("its tunnel ended without eof");
        this.#settle(undefined);
      })
      .catch((error: VMError) => {
        if (!this.#control) return made.reject(error);
        this.#settle(error);
        this.#sink.fail(error);
      });
    return made.promise;
  }

  #send(message: { data?: Uint8Array; eof?: boolean }): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const done = (error?: VMError): void => {
        this.#writes.delete(done);
        if (error) reject(error);
        else resolve();
      };
      this.#writes.add(done);
      this.#control?.write(message, message.data?.length, done);
    });
  }

  #settle(error: VMError | undefined): void {
    this.#failure = error ?? new VMError("INVALID_STATE", "the tunnel has ended");
    for (const done of this.#writes) done(error);
    this.#over.resolve();
  }
}
