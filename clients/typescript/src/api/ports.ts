import type { VMError } from "../error.ts";
import type { CallOptions } from "./options.ts";

/**
 * Where a server in the guest listens: a TCP port on the loopback address, the path of a Unix socket, or a port on
 * another of the guest's own addresses.
 */
export type GuestPort = number | string | GuestAddress;

export interface GuestAddress {
  /** One of the guest's own IP addresses, such as "127.0.1.1". Other machines cannot be reached. */
  host: string;
  port: number;
}

/** One connection to a server in the guest. It fails if the connection to the agent is lost, and is not resumed. */
export interface Tunnel extends AsyncDisposable {
  /** The bytes from the server. The stream ends when the server half-closes. Cancelling it closes the whole tunnel. */
  readonly readable: ReadableStream<Uint8Array>;
  /** The bytes to the server. Closing the stream half-closes the connection. Aborting it closes the whole tunnel. */
  readonly writable: WritableStream<Uint8Array | string>;
  /** Ends both directions at once. */
  close(): void;
}

export interface ForwardOptions extends CallOptions {
  /** The port to listen on, on the host. Default: any free port. */
  localPort?: number;
  /** The address to listen on. Default 127.0.0.1. */
  localHost?: string;
  /** Called for each connection that could not be made or that broke. The listener keeps running. */
  onError?: (error: VMError) => void;
}

/**
 * A listener on the host that forwards each connection to the guest. It keeps the process alive until it or its `VM` is
 * closed.
 */
export interface Forward extends AsyncDisposable {
  readonly localHost: string;
  readonly localPort: number;
  /** The listener's address as a URL, such as "http://127.0.0.1:41234". */
  readonly url: string;
  /** Stops listening, and ends its connections. */
  close(): Promise<void>;
}

export interface ReverseOptions extends CallOptions {
  /** Where the guest listens: a loopback port, 0 for any free port, or the path of a Unix socket to create. */
  guestPort: number | string;
  /** The server's port, or the path of its Unix socket on the host. */
  hostPort: number | string;
  /** The server's name or address, as the host sees it. Default 127.0.0.1. */
  host?: string;
  /**
   * The user who owns the guest's Unix socket. Only that user and root can connect to it. Default: the user that
   * commands run as.
   */
  user?: string;
  /**
   * Called for each connection that could not be made or that broke, when the guest has been unreachable for
   * `reconnectMs`, and with the error that `closed` rejects with.
   */
  onError?: (error: VMError) => void;
}

/**
 * A listener in the guest that forwards each connection to the host. It listens again after a lost connection to the
 * agent, and keeps the process alive until it is closed.
 */
export interface Reverse extends AsyncDisposable {
  /** The port that the guest listens on, or the absolute path of its socket. */
  readonly guestPort: number | string;
  /** Resolves once the listener or its `VM` has been closed. Rejects if the guest refuses to listen again. */
  readonly closed: Promise<void>;
  /** Stops listening, removes the guest's socket, and ends its connections. */
  close(): Promise<void>;
}

export interface WaitForPortOptions extends CallOptions {
  /** How long to wait before rejecting with `TIMED_OUT`. Default 30 s. */
  timeoutMs?: number;
}
