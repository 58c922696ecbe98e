import { type ListenRequestSchema, type ListenResponse, TunnelService } from "@guestwire/protocol";
import { brokenReply, hasCode, VMError } from "../error.ts";
import { randomId } from "../random-id.ts";
import { Deferred, sleep, throwIfAborted, within } from "../waiting.ts";
import { Attempt } from "../wire/attempt.ts";
import type { Channel } from "../wire/channel.ts";
import { isTransient } from "../wire/recovery.ts";
import { Retries } from "../wire/retries.ts";
import type { StreamControl } from "../wire/streams.ts";
import { isPort } from "./endpoint.ts";

const MAX_CONNECTION_ID_LENGTH = 256;
/** The pause before listening again after the retries of a Listen call have run out. */
const RETRY_MS = 500;
/** How long `close` waits for the guest. If the guest cannot be reached, the listener expires there by itself. */
const CLOSE_WAIT_MS = 5000;

export interface ListenerSink {
  /** Called when a connection is waiting to be accepted. Return false to pause announcements until `resume`. */
  connection(id: string): boolean;
  /** Called once for each outage, when the listener has been failing for a while but is still being retried. */
  unreachable(error: VMError): void;
}

/** A listener in the guest. It repeats the Listen call under one id until it is closed or the guest refuses it. */
export class GuestListener {
  /** A port or a socket path. Once the guest listens, it is the actual port or the absolute path. */
  address: number | string;
  readonly #id = randomId();
  readonly #channel: Channel;
  readonly #user: string | undefined;
  readonly #sink: ListenerSink;
  readonly #closing = new AbortController();
  readonly #listening = new Deferred<void>();
  #control: StreamControl<typeof ListenRequestSchema> | undefined;
  #hasListened = false;
  #unreachable = false;

  constructor(channel: Channel, address: number | string, user: string | undefined, sink: ListenerSink) {
    this.#channel = channel;
    this.address = address;
    this.#user = user;
    this.#sink = sink;
  }

  /** Resolves once the guest listens. `ended` rejects when the listener is closed or cannot listen again. */
  async open(): Promise<{ ended: Promise<never> }> {
    const ended = this.#keepListening();
    await Promise.race([this.#listening.promise, ended]);
    return { ended };
  }

  resume(): void {
    this.#control?.resume();
  }

  /** Closes the listener in the guest. It never rejects. */
  async close(): Promise<void> {
    this.#closing.abort(new VMError("ABORTED", "the listener was closed by this client"));
    const givingUp = new AbortController();
    const closing = this.#channel.call(
      TunnelService.method.closeListener,
      { id: this.#id },
      { signal: givingUp.signal },
    );
    await within(CLOSE_WAIT_MS, closing).catch(() => {});
    givingUp.abort();
  }

  async #keepListening(): Promise<never> {
    for (;;) {
      const error = await this.#listenWithRetries().catch((error: VMError) => error);
      throwIfAborted(this.#closing.signal);
      if (!this.#hasListened || !this.#isTemporary(error)) throw error;
      // ABORTED is no outage. It means that an earlier call of this client arrived late and displaced the newer one.
      if (!hasCode(error, "ABORTED") && !this.#unreachable) {
        this.#unreachable = true;
        this.#sink.unreachable(error);
      }
      await sleep(RETRY_MS, this.#closing.signal);
    }
  }

  /**
   * Returns whether to keep trying after this error. A guest may be paused for longer than `reconnectMs`, and its
   * programs need the listener when it resumes.
   */
  #isTemporary(error: VMError): boolean {
    if (!hasCode(error, "UNAVAILABLE")) return hasCode(error, "ABORTED", "QUOTA_EXCEEDED");
    return this.#channel.reconnectMs > 0 && this.#channel.has("resume") && isTransient(error.cause ?? error);
  }

  async #listenWithRetries(): Promise<never> {
    const channel = this.#channel;
    for (const retries = new Retries(channel); ; ) {
      const { address } = this;
      const where =
        typeof address === "number"
          ? { case: "port" as const, value: address }
          : { case: "socketPath" as const, value: address };
      const request = { id: this.#id, where, user: this.#user };
      const patienceMs = channel.patienceMs(channel.limit("heartbeatMs"));
      const attempt = new Attempt(TunnelService.method.listen, request, this.#closing.signal, patienceMs);
      retries.begin(attempt);
      try {
        await channel.calls.stream(attempt, (control) => ({
          message: (response) => {
            if (this.#control !== control) this.#noteListening(response);
            this.#control = control;
            const { connection } = response;
            if (connection.length > MAX_CONNECTION_ID_LENGTH) throw brokenReply("a connection's id is too long");
            if (connection !== "" && !this.#sink.connection(connection)) control.pause();
          },
        }));
        throw new VMError("UNAVAILABLE", "the listener's call ended");
      } catch (error) {
        await retries.after(error, attempt);
      }
    }
  }

  #noteListening({ port, socketPath }: ListenResponse): void {
    const asked = this.address;
    const right = typeof asked === "string" ? socketPath.startsWith("/") : isPort(port) && [0, port].includes(asked);
    if (!right) throw brokenReply("it does not listen where it was asked to");
    if (!this.#hasListened) this.address = typeof asked === "string" ? socketPath : port;
    this.#hasListened = true;
    this.#unreachable = false;
    this.#listening.resolve();
  }
}
