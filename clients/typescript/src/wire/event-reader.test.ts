import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { AttachRequestSchema, EventSchema, OutputStream } from "@guestwire/protocol";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { VMError } from "../error.ts";
import { envelope, inputHeader } from "./codec.ts";
import { EventReader } from "./event-reader.ts";

const message = (kind) => toBinary(EventSchema, create(EventSchema, { kind }));

function read(bytes, cuts) {
  const seen = [];
  const reader = new EventReader({
    output: ({ stream, bytes, cursor }) => {
      for (const [index, byte] of bytes.entries()) seen.push([stream, cursor - bytes.length + index, byte]);
    },
    event: (kind) => seen.push(kind.case),
  });
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const size = cuts[turn % cuts.length];
    reader.push(bytes.subarray(at, at + size));
    at += size;
  }
  return seen;
}

const cuts = fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1 });

test("every byte keeps its stream and cursor, wherever the stream is split and however a message is spelled", () => {
  const piece = fc.record({
    stream: fc.constantFrom("stdout", "stderr"),
    data: fc.uint8Array({ minLength: 1, maxLength: 400, size: "max" }),
    unknownField: fc.boolean(),
  });
  check(
    fc.property(fc.array(piece), fc.constantFrom(0, 2 ** 32 - 9, 2 ** 52), cuts, (pieces, start, sizes) => {
      const wanted = [];
      const parts = [];
      let cursor = start;
      for (const { stream, data, unknownField } of pieces) {
        for (const byte of data) wanted.push([stream, cursor++, byte]);
        const value = { stream: OutputStream[stream.toUpperCase()], data, cursor: BigInt(cursor) };
        const extra = Buffer.from(unknownField ? [0x78, 1] : []);
        parts.push(envelope(Buffer.concat([message({ case: "output", value }), extra])));
        parts.push(envelope(message({ case: "heartbeat", value: {} })));
        wanted.push("heartbeat");
      }
      expect(read(Buffer.concat(parts), sizes)).toEqual(wanted);
    }),
  );
});

test("a large message that arrives a byte at a time is whole", () => {
  const records = [];
  const reader = new EventReader({ output: () => {}, event: (kind) => records.push(kind.value) });
  const args = Array.from({ length: 2000 }, (_, index) => `argument ${index}`);
  for (const byte of envelope(message({ case: "record", value: { args } }))) reader.push(Uint8Array.of(byte));
  expect(records).toMatchObject([{ args }]);
});

test("output is a view of the bytes that arrived", () => {
  const value = { stream: OutputStream.STDOUT, cursor: 100n, data: new Uint8Array(100) };
  const arrived = envelope(message({ case: "output", value }));
  const buffers = [];
  new EventReader({ output: ({ bytes }) => buffers.push(bytes.buffer), event: () => {} }).push(arrived);
  expect(buffers).toHaveLength(1);
  expect(buffers[0]).toBe(arrived.buffer);
});

test("any message is read or refused with a VMError", () => {
  const bytes = fc.array(fc.oneof(fc.constantFrom(0x12, 0x08, 0x10, 0x1a, 1, 2, 7, 0xff), fc.nat(255)), {
    size: "medium",
  });
  check(
    fc.property(bytes, fc.constantFrom(0, 0, 0, 1, 2), cuts, (body, flags, sizes) => {
      const framed = envelope(Uint8Array.from(body));
      framed[0] = flags;
      try {
        read(framed, sizes);
      } catch (error) {
        expect(error).toBeInstanceOf(VMError);
      }
    }),
    3000,
  );
});

test("the header written for input is that of a standard message", () => {
  check(
    fc.property(fc.maxSafeNat(), fc.uint8Array({ maxLength: 300, size: "max" }), fc.boolean(), (offset, data, eof) => {
      const framed = Buffer.concat([inputHeader(offset, data.length, eof), data]);
      expect(framed.readUint32BE(1)).toBe(framed.length - 5);
      const { kind } = fromBinary(AttachRequestSchema, new Uint8Array(framed.subarray(5)));
      expect(kind).toMatchObject({ case: "input", value: { offset: BigInt(offset), data, eof } });
    }),
  );
});
