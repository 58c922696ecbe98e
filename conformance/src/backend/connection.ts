import type { Client, Transport } from "@connectrpc/connect";
import type { ProcessService, SystemService } from "@guestwire/protocol";
import type { Backend } from "./backend.ts";

export interface Wire {
  /** With "frames", `encoding` and `http` must keep their defaults, because frames are binary and do not use HTTP. */
  protocol: "connect" | "grpc" | "grpc-web" | "frames";
  encoding: "binary" | "json";
  http: "2" | "1.1";
}

export interface ConnectOptions {
  /** Default: the backend's target. Pass a relay's `target` to connect through that relay. */
  target?: string;
  /** Default: the run's token. Null sends no token. */
  token?: string | null;
  /** Overrides parts of the run's wire format. */
  wire?: Partial<Wire>;
}

/** Plain generated clients, which neither retry nor resume. If the connection is lost, the next call dials again. */
export interface Connection {
  process: Client<typeof ProcessService>;
  system: Client<typeof SystemService>;
  /** The transport, from which a case can create a client for any other service. */
  transport: Transport;
  /** The backend interface over this connection. */
  backend: Backend;
  /** Drops the connection at once, with its calls. */
  close(): void;
}
