import type { AttachRequestSchema } from "@guestwire/protocol";
import type { Channel } from "../wire/channel.ts";
import type { StreamControl } from "../wire/streams.ts";

export type AttachControl = StreamControl<typeof AttachRequestSchema>;

/**
 * What the parts of one handle share: how it names itself to the backend, and how its input and acknowledgements
 * travel.
 */
export interface HandleContext {
  readonly channel: Channel;
  /** The fields with which Ack, WriteInput and Resize begin. `ownerKey` is empty unless this handle is the owner. */
  readonly caller: { id: string; instanceId: string; ownerKey: string; ownerEpoch: number };
  /**
   * Messages go on this open Attach call, wait while a lost one is being reopened ("redialling"), or go as unary calls.
   */
  route: AttachControl | "redialling" | "unary";
}
