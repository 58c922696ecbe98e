// The byte layout of frames, which proto/guestwire/v1/frames.proto describes.
import type { FrameType } from "@guestwire/protocol";
import { MESSAGE_HEADER_BYTES } from "../calls/envelope.ts";

export const HTTP2_PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/** A client's first bytes: a valid start of HTTP/2, with a setting that asks the backend to speak frames instead. */
export const FRAMES_OFFER = Buffer.concat([
  Buffer.from(HTTP2_PREFACE),
  Buffer.from("000006040000000000f67700000001", "hex"),
]);

export const FRAME_HEADER_BYTES = 9;
export const MAX_PAYLOAD_BYTES = 256 * 1024;
export const MAX_OPEN_BYTES = 16 * 1024;

/** Returns the offset after the header. */
export function writeFrameHeader(
  target: Buffer,
  offset: number,
  type: FrameType,
  call: number,
  length: number,
): number {
  target.writeUInt32BE(length * 256 + type, offset);
  target[offset + 4] = 0;
  return target.writeUInt32BE(call, offset + 5);
}

export function messageHeader(messageBytes: number): Buffer {
  const header = Buffer.allocUnsafe(MESSAGE_HEADER_BYTES);
  header[0] = 0;
  header.writeUInt32BE(messageBytes, 1);
  return header;
}

/** The peer has violated the frames protocol. */
export class FrameError extends Error {
  override name = "FrameError";
}
