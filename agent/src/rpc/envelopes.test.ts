import { fromBinary } from "@bufbuild/protobuf";
import { EventSchema, OutputStream } from "@guestwire/protocol";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { OUTPUT_OVERHEAD_BYTES, writeOutputEnvelope } from "./envelopes.ts";

test("an output event written by hand is what the generated code reads, at any cursor", () => {
  check(
    fc.property(
      fc.constantFrom("stdout", "stderr"),
      fc.maxSafeNat(),
      fc.array(fc.nat(70_000), { minLength: 1, maxLength: 4 }),
      (stream, cursor, sizes) => {
        const views = sizes.map((size, i) => Buffer.alloc(size + 1, i));
        const data = Buffer.concat(views);
        const frame = Buffer.alloc(3 + data.length + OUTPUT_OVERHEAD_BYTES);
        const end = writeOutputEnvelope(frame, 3, { kind: "output", stream, cursor, views, bytes: data.length });
        expect([frame[3], frame.readUInt32BE(4)]).toEqual([0, end - 8]);
        const { value } = fromBinary(EventSchema, frame.subarray(8, end)).kind;
        expect([value.stream, value.cursor, data.equals(value.data)]).toEqual([
          OutputStream[stream.toUpperCase()],
          BigInt(cursor),
          true,
        ]);
      },
    ),
  );
});
