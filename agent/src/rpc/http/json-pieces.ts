import type { DescMessage } from "@bufbuild/protobuf";
import { lengthOf } from "@guestwire/transport/frames";
import { BASE64_PIECE_BYTES, filled, type LargeFields } from "../answers/pieces.ts";
import type { Pieces } from "./write-pieces.ts";

const BASE64_INPUT_BYTES = (BASE64_PIECE_BYTES / 4) * 3;

/** Appends the large fields, in base64, to `head`, which is the rest of the message as a JSON object. */
export function jsonPieces(schema: DescMessage, head: Uint8Array, fields: LargeFields): Pieces {
  const members = filled(schema, fields).map(([field, views], index) => {
    const comma = index > 0 || head.length > "{}".length ? "," : "";
    return { opening: `${comma}"${field.jsonName}":"`, views };
  });
  function* pieces(): Iterable<Uint8Array> {
    yield head.subarray(0, -1);
    for (const { opening, views } of members) {
      yield Buffer.from(opening);
      yield* base64Pieces(views);
      yield Buffer.from('"');
    }
    yield Buffer.from("}");
  }
  let length = head.length;
  for (const { opening, views } of members) length += opening.length + 4 * Math.ceil(lengthOf(views) / 3) + 1;
  return { length, pieces: pieces(), batchBytes: BASE64_PIECE_BYTES / 4 };
}

function* base64Pieces(views: readonly Uint8Array[]): Iterable<Uint8Array> {
  let carried: Uint8Array = new Uint8Array(0);
  for (const view of views) {
    for (let at = 0; at < view.length; at += BASE64_INPUT_BYTES) {
      const input = Buffer.concat([carried, view.subarray(at, at + BASE64_INPUT_BYTES)]);
      const whole = input.length - (input.length % 3);
      carried = Uint8Array.from(input.subarray(whole));
      if (whole > 0) yield Buffer.from(input.toString("base64", 0, whole), "latin1");
    }
  }
  if (carried.length > 0) yield Buffer.from(Buffer.from(carried).toString("base64"), "latin1");
}
