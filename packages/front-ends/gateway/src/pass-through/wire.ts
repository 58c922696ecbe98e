import { encodeEnvelope } from "@connectrpc/connect/protocol";
import { MESSAGE_HEADER_BYTES } from "@guestwire/transport/frames";

/** How a call is written, as its content type tells. */
export interface Wire {
  protocol: "connect" | "connect-stream" | "grpc" | "grpc-web";
  json: boolean;
}

const CONTENT_TYPE = /^application\/(?:(proto|json)|(connect|grpc|grpc-web)(?:\+(proto|json))?)\s*(?:;|$)/i;

export function wireOf(contentType: string | undefined): Wire | undefined {
  const match = CONTENT_TYPE.exec(contentType?.toLowerCase() ?? "");
  if (!match) return undefined;
  const [, unary, framed, encoding = unary] = match;
  const protocol = framed === "connect" ? "connect-stream" : ((framed ?? "connect") as Wire["protocol"]);
  return { protocol, json: encoding === "json" };
}

/** The first message of a whole body, and the way to put another in its place. Undefined if it has none. */
export function firstMessage(wire: Wire, body: Buffer): [Buffer, (other: Uint8Array) => Uint8Array] | undefined {
  if (wire.protocol === "connect") return [body, (other) => other];
  if (body.length < MESSAGE_HEADER_BYTES || body[0] !== 0) return undefined;
  const end = MESSAGE_HEADER_BYTES + body.readUInt32BE(1);
  return [
    body.subarray(MESSAGE_HEADER_BYTES, end),
    (other) => Buffer.concat([encodeEnvelope(0, other), body.subarray(end)]),
  ];
}
