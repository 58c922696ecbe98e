// One listener of a reverse tunnel. It accepts a few connections in advance, and announces each by an id on the
// caller's Listen call. The caller then takes a connection by naming that id in a Dial. All other connections wait in
// the kernel's queue, where they cost the agent nothing and survive a kill of the serving process.

import { acceptConnection, Descriptor } from "@guestwire/linux";
import type { LimitValues } from "@guestwire/protocol";
import type { Call } from "../call.ts";
import { MAX_TIMER_MS } from "../clock.ts";
import { errnoOf, Fault } from "../fault.ts";
import { freshUuid } from "../os/fresh-random.ts";
import type { Binding } from "./binding.ts";
import type { TunnelQuota } from "./quota.ts";

/** How many connections may have been accepted and not yet taken. */
const MAX_WAITING = 32;
/** How long accepting pauses when memory or descriptors are short. No event reports the end of such a shortage. */
const RETRY_MS = 100;

export type Announce = (message: { port?: number; socketPath?: string; connection?: string }) => Promise<void>;

/** An accepted connection, which counts as a tunnel already. Its owner must close `fd` and call `release`. */
export interface Accepted {
  fd: number;
  release(): void;
}

/** The Listen call on which connections are announced. */
interface Caller {
  announced: Set<string>;
  /** Wakes the call's loop, to check for connections to announce. */
  wake(): void;
  end(fault: Fault): void;
}

export class Listener {
  readonly #waiting = new Map<string, Accepted & { expiry: NodeJS.Timeout }>();
  #caller: Caller | undefined;
  #lingering: NodeJS.Timeout | undefined;
  #retrying: NodeJS.Timeout | undefined;

  /** `onAbandoned` is called when the listener has had no Listen call for `silence_ms`. */
  constructor(
    readonly binding: Binding,
    private readonly quota: TunnelQuota,
    private readonly limits: LimitValues,
    private readonly onAbandoned: () => void,
  ) {
    this.#linger();
  }

  get hasCall(): boolean {
    return this.#caller !== undefined;
  }

  /** Announces connections on `call`. It never resolves, and rejects when the call fails or the caller leaves. */
  serve(call: Call, send: Announce): Promise<never> {
    return new Promise((_, reject) => {
      this.#caller?.end(new Fault("ABORTED", "a later Listen call has taken over this listener"));
      const caller: Caller = { announced: new Set(), wake: () => {}, end: reject };
      this.#caller = caller;
      clearTimeout(this.#lingering);
      for (const { expiry } of this.#waiting.values()) expiry.refresh();
      call.onClose(() => {
        reject(new Fault("ABORTED", "the caller left"));
        caller.wake();
        if (this.#caller !== caller) return;
        this.#caller = undefined;
        this.#watch();
        this.#linger();
      });
      this.#watch();
      this.#announce(caller, send).catch(reject);
    });
  }

  take(connection: string): Accepted | undefined {
    const waiting = this.#waiting.get(connection);
    if (!waiting) return undefined;
    clearTimeout(waiting.expiry);
    this.#waiting.delete(connection);
    this.#caller?.announced.delete(connection);
    this.#watch();
    return waiting;
  }

  /**
   * Ends the Listen call, and resets the connections that have not been taken. The listener's owner must close the
   * binding.
   */
  close(reason: Fault): void {
    this.#caller?.end(reason);
    this.#caller = undefined;
    clearTimeout(this.#lingering);
    this.#watch();
    for (const connection of this.#waiting.keys()) this.#drop(connection);
  }

  /**
   * Announces the address, and then each waiting connection. It sends one message at a time, so that nothing queues up
   * for a caller that does not read.
   */
  async #announce(caller: Caller, send: Announce): Promise<void> {
    const { address } = this.binding;
    await send("port" in address ? address : { socketPath: address.path });
    while (this.#caller === caller) {
      const connection = [...this.#waiting.keys()].find((each) => !caller.announced.has(each));
      if (connection !== undefined) {
        caller.announced.add(connection);
        await send({ connection });
      } else if (await staysIdle(caller, this.limits.heartbeatMs)) {
        await send({});
      }
    }
  }

  /** Watches the sockets if another connection can be accepted now, and stops watching them if not. */
  readonly #watch = (): void => {
    clearTimeout(this.#retrying);
    this.quota.waitingForRoom.delete(this.#watch);
    const wanted = this.hasCall && this.#waiting.size < MAX_WAITING;
    for (const socket of this.binding.sockets) socket.whenReadable(wanted ? () => this.#accept(socket) : undefined);
  };

  #accept(socket: Descriptor): void {
    try {
      while (this.hasCall && this.#waiting.size < MAX_WAITING) {
        if (!this.quota.hasRoomForGuest()) {
          this.#pause();
          return;
        }
        this.#addWaiting(acceptConnection(socket.fd));
      }
      this.#watch();
    } catch (error) {
      if (errnoOf(error) !== "EAGAIN") this.#pause();
    }
  }

  #addWaiting(fd: number): void {
    const connection = freshUuid();
    // This is longer than it takes to detect a dead call. While there is no call, the listener's own timeout applies
    // instead.
    const expiry = setTimeout(
      () => this.hasCall && this.#drop(connection),
      Math.min(2 * this.limits.silenceMs, MAX_TIMER_MS),
    );
    this.#waiting.set(connection, { fd, release: this.quota.admit(), expiry });
    this.#caller?.wake();
  }

  #drop(connection: string): void {
    const waiting = this.take(connection);
    if (!waiting) return;
    new Descriptor(waiting.fd).close();
    waiting.release();
  }

  /** Stops accepting for a while. The sockets stay readable, so watching them would be a busy loop. */
  #pause(): void {
    for (const socket of this.binding.sockets) socket.whenReadable(undefined);
    this.quota.waitingForRoom.add(this.#watch);
    clearTimeout(this.#retrying);
    this.#retrying = setTimeout(this.#watch, RETRY_MS);
  }

  #linger(): void {
    this.#lingering = setTimeout(this.onAbandoned, this.limits.silenceMs);
  }
}

/** Waits for `caller.wake` to be called. Resolves with true if `ms` passes first. */
function staysIdle(caller: Caller, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, true);
    caller.wake = () => {
      clearTimeout(timer);
      resolve(false);
    };
  });
}
