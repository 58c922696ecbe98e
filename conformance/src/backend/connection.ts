import type { Client, Transport } from "@connectrpc/connect";
import type { ProcessService, SystemService } from "@guestwire/protocol";
import type { Backend } from "./backend.ts";

export interface Wire {
  /** Frames are binary and use no HTTP, so with them the other two fields stay at their defaults. */
  protocol: "connect" | "grpc" | "grpc-web" | "frames";
  encoding: "binary" | "json";
  http: "2" | "1.1";
}

export interface ConnectOptions {
  /** Default: the backend's own. Give a relay's `target` to go through it. */
  target?: string;
  /** Default: the run's. Null sends none. */
  token?: string | null;
  /** Laid over the run's. */
  wire?: Partial<Wire>;
}

/** The bare generated clients: no retry and no resume. After a cut, the next call dials again. */
export interface Connection {
  process: Client<typeof ProcessService>;
  system: Client<typeof SystemService>;
  /** For the client of any other service. */
  transport: Transport;
  /** The backend interface over this connection. */
  backend: Backend;
  /** Drops the connection at once, with its calls. */
  close(): void;
}
