// A proxy that changes the frames on their way to and from a sound agent, and so plays a backend that mistreats them.
import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf";
import { dial, parseTarget } from "@guestwire/transport";
import { encode, frame, HEADER_BYTES, OFFER } from "../frames/bytes.ts";
import { type Listener, listenFor } from "../relay/listen.ts";

/** Gives the frames to send in place of one, or nothing to let it pass. */
export type Change = (type: number, call: number, payload: Buffer, flags: number) => Buffer[] | undefined;

/** `up` is towards the agent. */
export interface Changes {
  up?: Change;
  down?: Change;
}

/** Sets some fields of the message in each frame of the `wanted` type. */
export function editing<Desc extends DescMessage>(
  wanted: number,
  schema: Desc,
  fields: object | ((message: MessageShape<Desc>) => object),
): Change {
  return (type, call, payload) => {
    if (type !== wanted) return undefined;
    const message = fromBinary(schema, payload);
    const edited = { ...message, ...(typeof fields === "function" ? fields(message) : fields) };
    return [frame(type, call, encode(schema, edited))];
  };
}

/** Sends empty frames of the `others` types in place of each frame of the `wanted` type. */
export function replacing(wanted: number, others: number[]): Change {
  return (type, call) => (type === wanted ? others.map((other) => frame(other, call)) : undefined);
}

/** `changes` is called once for each connection in frames. */
export function startFrameProxy(upstream: string, changes: () => Changes): Promise<Listener> {
  return listenFor(upstream, async (client) => {
    const backend = await dial(parseTarget(upstream));
    const close = () => [client, backend].map((side) => side.destroy());
    for (const side of [client, backend]) side.on("error", close).on("end", close);
    client.once("data", (first: Buffer) => {
      backend.write(first);
      // The runner's own calls are in HTTP/2, and pass unchanged.
      if (!first.equals(OFFER)) return void client.pipe(backend).pipe(client);
      const { up, down } = changes();
      client.on("data", changeFrames(backend, up));
      backend.on("data", changeFrames(client, down)).resume();
    });
  });
}

function changeFrames(to: NodeJS.WritableStream, change: Change = () => undefined): (chunk: Buffer) => void {
  let bytes = Buffer.alloc(0);
  return (chunk) => {
    bytes = Buffer.concat([bytes, chunk]);
    while (bytes.length >= HEADER_BYTES && bytes.length >= HEADER_BYTES + bytes.readUIntBE(0, 3)) {
      const whole = bytes.subarray(0, HEADER_BYTES + bytes.readUIntBE(0, 3));
      bytes = bytes.subarray(whole.length);
      const changed = change(
        whole.readUInt8(3),
        whole.readUInt32BE(5),
        whole.subarray(HEADER_BYTES),
        whole.readUInt8(4),
      );
      to.write(Buffer.concat(changed ?? [whole]));
    }
  };
}
