import type { CopyOptions, CopyOutOptions, CopyResult } from "./api/files.ts";
import type { Forward, ForwardOptions, GuestPort, Reverse, ReverseOptions } from "./api/ports.ts";
import type { SyncOptions, SyncResult } from "./api/sync.ts";
import { VMError } from "./error.ts";
import type { Channel } from "./wire/channel.ts";

export interface SyncRequest {
  channel: Channel;
  source: string;
  destination: string;
  options: SyncOptions;
}

/** The operations that need the host's own files or ports. Node implements them, and a browser gets `NO_HOST`. */
export interface Host {
  copyIn(channel: Channel, hostPath: string, guestPath: string, options: CopyOptions): Promise<CopyResult>;
  copyOut(channel: Channel, guestPath: string, hostPath: string, options: CopyOutOptions): Promise<CopyResult>;
  sync(request: SyncRequest): Promise<SyncResult>;
  /** Resolves with a generator of results, which runs until the request's signal fires. */
  keepInSync(request: SyncRequest): Promise<AsyncGenerator<SyncResult>>;
  /** The listener closes when `closing` fires. */
  forward(channel: Channel, port: GuestPort, options: ForwardOptions, closing: AbortSignal): Promise<Forward>;
  reverse(channel: Channel, options: ReverseOptions, closing: AbortSignal): Promise<Reverse>;
}

const refuse = (name: string) => (): Promise<never> =>
  Promise.reject(new VMError("UNSUPPORTED", `${name} needs the host's files or ports, so it works only in Node`));

export const NO_HOST: Host = {
  copyIn: refuse("copyIn"),
  copyOut: refuse("copyOut"),
  reverse: refuse("reverse"),
  sync: refuse("sync"),
  keepInSync: refuse("keepInSync"),
  forward: refuse("forward"),
};
