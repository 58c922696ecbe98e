import type { AttachRequestSchema } from "@guestwire/protocol";
import type { Channel } from "../wire/channel.ts";
import type { StreamControl } from "../wire/streams.ts";

export type AttachControl = StreamControl<typeof AttachRequestSchema>;

/** Who a handle is to the backend, and by which way its input and acknowledgements travel. */
export interface Seat {
  readonly channel: Channel;
  /** The first fields of Ack, WriteInput and Resize. The key is empty for one who is not the owner. */
  readonly caller: { id: string; instanceId: string; ownerKey: string; ownerEpoch: number };
  /** An open Attach call; "redialling" between two of them; or "unary". */
  route: AttachControl | "redialling" | "unary";
}
