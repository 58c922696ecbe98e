// The encoding of frames, written from frames.proto alone. The suite tests guestwire's own implementation of frames, so
// it shares no code with that implementation.
import { create, type DescMessage, type MessageInitShape, toBinary } from "@bufbuild/protobuf";

/** What a caller sends first to ask for frames: HTTP/2's preface, then a SETTINGS frame with one private setting. */
export const OFFER = Buffer.concat([
  Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
  Buffer.from("000006040000000000f67700000001", "hex"),
]);

export const [GREETING, OPEN, DATA, END, RESET, CREDIT, PING, PONG] = [1, 2, 3, 4, 5, 6, 7, 8] as const;
export const UNKNOWN_TYPE = 0x7f;

export const HEADER_BYTES = 9;
export const MAX_PAYLOAD_BYTES = 262_144;
export const MAX_OPEN_BYTES = 16_384;
/** The size of the prefix before each message: a zero byte, then the message's length. */
export const PREFIX_BYTES = 5;

export function frame(type: number, call: number, payload: Uint8Array = Buffer.alloc(0), flags = 0): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUIntBE(payload.length, 0, 3);
  header.writeUInt8(type, 3);
  header.writeUInt8(flags, 4);
  header.writeUInt32BE(call, 5);
  return Buffer.concat([header, payload]);
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Adds the prefix that a message has within a call's DATA. */
export function prefixed(message: Uint8Array): Buffer {
  return Buffer.concat([Buffer.of(0), uint32(message.length), message]);
}

export function encode<Desc extends DescMessage>(schema: Desc, fields: MessageInitShape<Desc>): Uint8Array {
  return toBinary(schema, create(schema, fields));
}

export function cut(bytes: Buffer, pieceBytes: number): Buffer[] {
  const count = Math.ceil(bytes.length / pieceBytes);
  return Array.from({ length: count }, (_, index) => bytes.subarray(index * pieceBytes, (index + 1) * pieceBytes));
}
