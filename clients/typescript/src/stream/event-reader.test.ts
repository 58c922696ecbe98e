import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { EventSchema, OutputStream } from "@guestwire/protocol";
import { check } from "@guestwire/testing/fuzz";
import { MessageQueue } from "@guestwire/transport/calls";
import fc from "fast-check";
import { expect, test } from "vitest";
import { envelope } from "../../fixtures/guest.ts";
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
  const queue = new MessageQueue(1000);
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const size = cuts[turn % cuts.length];
    queue.push(bytes.subarray(at, at + size));
    for (let next = queue.take(); next; next = queue.take()) reader.message(fromBinary(EventSchema, next.subarray(5)));
    if (queue.partial) reader.partial(queue.partial);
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

test("output is passed on before its message is whole", () => {
  const value = { stream: OutputStream.STDOUT, cursor: 100n, data: new Uint8Array(100).fill(7) };
  const seen = read(envelope(message({ case: "output", value })).subarray(0, -98), [5]);
  expect(seen).toEqual([0, 1].map((cursor) => ["stdout", cursor, 7]));
});

test("the beginning of any message is passed on as the whole one would be, or not at all", () => {
  const bytes = fc.array(fc.oneof(fc.constantFrom(0x12, 0x08, 0x10, 0x1a, 1, 2, 7, 0xff), fc.nat(255)));
  const around = ([stream, cursor, data]) => {
    const output = [0x08, stream, 0x10, cursor, 0x1a, data.length, ...data];
    return [0x12, output.length, ...output];
  };
  check(
    fc.property(fc.oneof(bytes, fc.tuple(fc.nat(3), fc.nat(255), bytes).map(around)), (body) => {
      const framed = envelope(Uint8Array.from(body));
      const early = read(framed.subarray(0, -1), [1]);
      if (early.length > 0) expect(early).toEqual(read(framed, [framed.length]).slice(0, -1));
    }),
    3000,
  );
});
