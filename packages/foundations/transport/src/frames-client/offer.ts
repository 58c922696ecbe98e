import { fromBinary } from "@bufbuild/protobuf";
import { FrameType, type Greeting, GreetingSchema } from "@guestwire/protocol";
import { type Connection, DialError } from "../connection.ts";
import { notAnAgent } from "../dialer.ts";
import { FRAME_HEADER_BYTES, FRAMES_OFFER, MAX_PAYLOAD_BYTES } from "../frames/format.ts";

// HTTP/2's frames have the same header as ours.
const HTTP2_SETTINGS = 4;
const HTTP2_ACK = 1;
const MAX_ANSWER_BYTES = FRAME_HEADER_BYTES + MAX_PAYLOAD_BYTES;

/**
 * Offers frames on a new connection. Resolves with the backend's greeting, or with undefined if the backend continues
 * in HTTP/2. The connection is left paused, with all other bytes that have arrived put back.
 */
export function offerFrames(connection: Connection): Promise<Greeting | undefined> {
  return new Promise((resolve, reject) => {
    let arrived = Buffer.alloc(0);
    const stop = (): unknown => connection.pause().off("data", read).off("end", closed).off("close", closed);
    const closed = (): void => reject(connection.errored ?? new Error("it hung up"));
    const read = (bytes: Buffer): void => {
      arrived = Buffer.concat([arrived, bytes]);
      try {
        const answer = findAnswer(arrived);
        if (!answer) return;
        stop();
        connection.unshift(Buffer.concat([arrived.subarray(0, answer.start), arrived.subarray(answer.end)]));
        const payload = arrived.subarray(FRAME_HEADER_BYTES, answer.end);
        resolve(arrived[3] === FrameType.GREETING ? readGreeting(payload) : undefined);
      } catch (error) {
        stop();
        reject(error);
      }
    };
    connection.on("data", read).on("end", closed).on("close", closed).resume();
    connection.write(FRAMES_OFFER);
  });
}

/**
 * Finds the frame that answers the offer: either the GREETING, or HTTP/2's acknowledgement of the offer's setting. The
 * acknowledgement must be hidden from the HTTP/2 client that takes over, because that client did not send the setting.
 */
function findAnswer(arrived: Buffer): { start: number; end: number } | undefined {
  const firstType = arrived[3];
  if (firstType !== undefined && firstType !== FrameType.GREETING && firstType !== HTTP2_SETTINGS) throw notAnAgent();
  for (let start = 0; start + FRAME_HEADER_BYTES <= arrived.length; ) {
    const end = start + FRAME_HEADER_BYTES + arrived.readUIntBE(start, 3);
    if (end > MAX_ANSWER_BYTES) throw notAnAgent();
    if (end > arrived.length) return undefined;
    const acknowledges = arrived[start + 3] === HTTP2_SETTINGS && (arrived[start + 4] as number) & HTTP2_ACK;
    if (firstType === FrameType.GREETING || acknowledges) return { start, end };
    start = end;
  }
  return undefined;
}

function readGreeting(payload: Buffer): Greeting {
  try {
    return fromBinary(GreetingSchema, payload, { readUnknownFields: false });
  } catch (cause) {
    throw new DialError("its greeting cannot be read, so it is not an agent", { cause });
  }
}
