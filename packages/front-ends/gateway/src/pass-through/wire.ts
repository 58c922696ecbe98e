import { encodeEnvelope } from "@connectrpc/connect/protocol";
import { MESSAGE_HEADER_BYTES } from "@guestwire/transport/frames";

/** A call's protocol and encoding, as its content type gives them. */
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

/**
 * Returns the first message of a body, and a function that rebuilds the body with another message in its place. Returns
 * undefined if the body does not begin with an uncompressed message.
 */
export function firstMessage(wire: Wire, body: Buffer): [Buffer, (other: Uint8Array) => Uint8Array] | undefined {
  if (wire.protocol === "connect") return [body, (other) => other];
  if (body.length < MESSAGE_HEADER_BYTES || body[0] !== 0) return undefined;
  const end = MESSAGE_HEADER_BYTES + body.readUInt32BE(1);
  return [
    body.subarray(MESSAGE_HEADER_BYTES, end),
    (other) => Buffer.concat([encodeEnvelope(0, other), body.subarray(end)]),
  ];
}
