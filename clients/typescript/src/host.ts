import type { CopyOptions, CopyResult } from "./api/files.ts";
import type { Forward, ForwardOptions, GuestPort, Reverse, ReverseOptions } from "./api/ports.ts";
import { VMError } from "./error.ts";
import type { Channel } from "./wire/channel.ts";

/** What needs the host's own files or ports. */
export interface Host {
  copyIn(channel: Channel, hostPath: string, guestPath: string, options: CopyOptions): Promise<CopyResult>;
  copyOut(channel: Channel, guestPath: string, hostPath: string, options: CopyOptions): Promise<CopyResult>;
  /** The listener closes when `closing` fires. */
  forward(channel: Channel, port: GuestPort, options: ForwardOptions, closing: AbortSignal): Promise<Forward>;
  reverse(channel: Channel, options: ReverseOptions, closing: AbortSignal): Promise<Reverse>;
}

const refuse = (name: string) => (): Promise<never> =>
  Promise.reject(new VMError("UNSUPPORTED", `${name} needs the host's files or ports, so it works only in Node`));

export const NO_HOST: Host = {
  copyIn: refuse("copyIn"),
  copyOut: refuse("copyOut"),
  forward: refuse("forward"),
  reverse: refuse("reverse"),
};
