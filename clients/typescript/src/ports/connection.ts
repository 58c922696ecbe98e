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
  /** Called once the connection is established. Return false to pause incoming data until `resume`. */
  made?(): boolean;
  /** Called with incoming data. Return false to pause until `resume`. */
  data(bytes: Uint8Array): boolean;
  eof(): void;
  /** Called if an established tunnel breaks or is closed. */
  fail(error: VMError): void;
}

export function needDuplex(channel: Channel): void {
  if (!channel.duplex)
    throw new VMError("UNSUPPORTED", `a tunnel needs HTTP/2 in both directions, which ${channel.target} lacks`);
}

/**
 * A connection to the guest, carried by one bidirectional Dial call. The call is retried only until the guest first
 * answers, since no data has been sent before then. An established connection is never resumed.
 */
export class GuestConnection {
  /** Resolves when an established connection is over, however it ended. */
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

  /** Connects. `request` names either a server in the guest, or a connection that a listener has announced. */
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

  /** Resolves when the bytes have been sent. A write of over 1 MiB is split, so await it before making the next. */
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
          // The sink never calls `resume` after EOF, but the end of the call itself has still to be read.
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
