import type { GuestEntry } from "./guests/guest.ts";

export interface GatewayOptions {
  /** `HOST:PORT` or `unix:/path`. */
  listen: string;
  /** The folder of the database, and by default of the token and the key. */
  data: string;
  guests: GuestEntry[];
  tokenFile?: string;
  keyFile?: string;
  tls?: { cert: Buffer; key: Buffer };
  /** How much of each stream's newest output is kept. */
  logBytes: number;
  /** While the database holds more than this, the logs of the executions that finished first are dropped. */
  storeBytes: number;
  /** How long a finished execution is kept. Infinity is for ever. */
  retentionMs: number;
  /** Names that a Host header may have, in addition to localhost and IP addresses. */
  allowHosts: string[];
  /** Origins whose pages may call the API, beside the gateway's own. */
  allowOrigins: string[];
  /** Called with the token, if there was none and this start has generated it. */
  onNewToken(token: string, file: string): void;
}
