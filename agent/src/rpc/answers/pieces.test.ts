import { fromBinary } from "@bufbuild/protobuf";
import { EventSchema, OutputStream } from "@guestwire/protocol";
import { check } from "@guestwire/testing/fuzz";
import { MESSAGE_HEADER_BYTES } from "@guestwire/transport/frames";
import fc from "fast-check";
import { expect, test } from "vitest";
import { OUTPUT_OVERHEAD_BYTES, outputEventPieces } from "./pieces.ts";

test("an output event written in pieces is what the generated code reads, at any cursor", () => {
  check(
    fc.property(
      fc.constantFrom("stdout", "stderr"),
      fc.maxSafeNat(),
      fc.array(fc.nat(70_000), { minLength: 1, maxLength: 4 }),
      (stream, cursor, sizes) => {
        const views = sizes.map((size, i) => Buffer.alloc(size + 1, i));
        const data = Buffer.concat(views);
        const event = Buffer.concat(outputEventPieces({ kind: "output", stream, cursor, views, bytes: data.length }));
        expect(MESSAGE_HEADER_BYTES + event.length - data.length).toBeLessThanOrEqual(OUTPUT_OVERHEAD_BYTES);
        const { value } = fromBinary(EventSchema, event).kind;
        expect([value.stream, value.cursor, data.equals(value.data)]).toEqual([
          OutputStream[stream.toUpperCase()],
          BigInt(cursor),
          true,
        ]);
      },
    ),
  );
});
