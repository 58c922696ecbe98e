import { fromBinary } from "@bufbuild/protobuf";
import { EventSchema, OutputStream } from "@guestwire/protocol";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Fault } from "../fault.ts";
import { EnvelopeReader, OUTPUT_OVERHEAD_BYTES, writeOutputEnvelope } from "./envelopes.ts";

function read(wire, cuts) {
  const messages = [];
  let received = 0;
  const reader = new EnvelopeReader({
    expect(bytes) {
      if (bytes > 1000) throw new Fault("QUOTA_EXCEEDED", "too large");
    },
    received: (bytes) => {
      received += bytes;
    },
    message: (bytes) => messages.push(Buffer.from(bytes)),
  });
  const ends = [...cuts.map((cut) => cut % (wire.length + 1)).sort((a, b) => a - b), wire.length];
  for (const [i, end] of ends.entries()) reader.push(wire.subarray(ends[i - 1] ?? 0, end));
  return { messages, received, whole: reader.betweenMessages };
}

test("messages come out whole wherever the chunks end", () => {
  check(
    fc.property(fc.array(fc.uint8Array({ maxLength: 255 })), fc.array(fc.nat(), { size: "medium" }), (sent, cuts) => {
      const wire = Buffer.concat(sent.flatMap((message) => [Buffer.of(0, 0, 0, 0, message.length), message]));
      const received = wire.length - 5 * sent.length;
      expect(read(wire, cuts)).toEqual({
        messages: sent.map((message) => Buffer.from(message)),
        received,
        whole: true,
      });
    }),
    1000,
  );
});

test("any bytes at all give the same messages or the same typed error, however they are cut", () => {
  const outcome = (wire, cuts) => {
    try {
      return read(wire, cuts);
    } catch (error) {
      expect(error).toBeInstanceOf(Fault);
      return error.code;
    }
  };
  const byte = fc.oneof({ arbitrary: fc.constant(0), weight: 6 }, fc.nat(255), fc.nat(3));
  check(
    fc.property(fc.array(byte, { size: "medium" }), fc.array(fc.nat()), (bytes, cuts) => {
      expect(outcome(Buffer.from(bytes), cuts)).toEqual(outcome(Buffer.from(bytes), []));
    }),
    3000,
  );
});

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
