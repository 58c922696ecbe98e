import type { VMError } from "../error.ts";
import type { CallOptions } from "./options.ts";

/** A TCP port on the guest's loopback, the path of a Unix socket in the guest, or a port on another of its addresses. */
export type GuestPort = number | string | GuestAddress;

export interface GuestAddress {
  /** One of the guest's own IP addresses, such as "127.0.1.1". No other can be reached. */
  host: string;
  port: number;
}

/** One connection to a server in the guest. It does not outlast the connection to the agent. */
export interface Tunnel extends AsyncDisposable {
  /** Ends when the server shuts down its sending half. Cancelling it closes the tunnel. */
  readonly readable: ReadableStream<Uint8Array>;
  /** Closing it shuts down the sending half alone. Aborting it closes the tunnel. */
  readonly writable: WritableStream<Uint8Array | string>;
  /** Ends both directions at once. */
  close(): void;
}

export interface ForwardOptions extends CallOptions {
  /** Default: any free one. */
  localPort?: number;
  /** The address to listen on. Default 127.0.0.1. */
  localHost?: string;
  /** Told of each connection that could not be made, or broke. The listener goes on. */
  onError?: (error: VMError) => void;
}

/** A listener on the host. It keeps the process alive until it, or its VM object, is closed. */
export interface Forward extends AsyncDisposable {
  readonly localHost: string;
  readonly localPort: number;
  /** Such as "http://127.0.0.1:41234". */
  readonly url: string;
  /** Stops listening, and ends its connections. */
  close(): Promise<void>;
}

export interface ReverseOptions extends CallOptions {
  /** Where the guest listens: a port on its loopback, 0 for any free one, or the path of a Unix socket to make. */
  guestPort: number | string;
  /** The server's port, or the path of its Unix socket on the host. */
  hostPort: number | string;
  /** The server's name or address, as the host sees it. Default 127.0.0.1. */
  host?: string;
  /** Who owns the guest's socket, and alone may connect to it. Default: the user that commands get. */
  user?: string;
  /**
   * Told of each connection that could not be made or whose tunnel broke, of a guest that has been away for
   * `reconnectMs`, and of the error with which `closed` rejects.
   */
  onError?: (error: VMError) => void;
}

/** A listener in the guest. It comes back after a lost connection, and keeps the process alive until it is closed. */
export interface Reverse extends AsyncDisposable {
  /** The port that the guest listens on, or the absolute path of its socket. */
  readonly guestPort: number | string;
  /** Resolves once it, or its VM object, has been closed. Rejects if the guest refuses to listen again. */
  readonly closed: Promise<void>;
  /** Stops listening, removes the guest's socket, and ends its connections. */
  close(): Promise<void>;
}

export interface WaitForPortOptions extends CallOptions {
  /** After this it rejects with `TIMED_OUT`. Default 30 s. */
  timeoutMs?: number;
}
