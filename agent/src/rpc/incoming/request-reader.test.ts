import { DEFAULT_LIMITS, WriteRequestSchema } from "@guestwire/protocol";
import { check, cuts, cutUp } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Budget } from "../../memory/budget.ts";
import { Meters } from "../metering/meters.ts";
import { RequestReader } from "./request-reader.ts";

const limits = { ...DEFAULT_LIMITS, maxMessageBytes: 1000 };
const asItCame = (_schema, bytes) => ({ peakBytes: 0, keptBytes: 0, decode: () => Buffer.from(bytes) });

/**
 * Feeds `wire` to a RequestReader in chunks that are cut at `places`, and returns the messages and any error. It also
 * checks that all the memory that was charged is given back.
 */
function read(wire, places, form) {
  const meters = new Meters(new Budget(0), limits);
  const meter = meters.open({ peer: meters.connect(), overheadBytes: 0, priority: "ordinary", hangUp() {} });
  const before = meters.charges.spareBytes;
  const outcome = { messages: [] };
  const reader = new RequestReader(
    { pause() {}, resume() {} },
    meter,
    limits,
    { schema: WriteRequestSchema, decoder: asItCame, enveloped: true, single: false, ...form },
    {
      receive: (message) => void outcome.messages.push(message),
      pauses: false,
      borrows: () => false,
    },
    (error) => (outcome.error = error.code),
  );
  reader.start();
  for (const chunk of cutUp(wire, places)) reader.push(chunk);
  reader.end();
  expect(meters.charges.spareBytes).toBe(before);
  meter.close();
  return outcome;
}

test("messages come out whole wherever the chunks end", () => {
  check(
    fc.property(fc.array(fc.uint8Array({ maxLength: 255 }), { minLength: 1 }), cuts, (sent, places) => {
      const wire = Buffer.concat(sent.flatMap((message) => [Buffer.of(0, 0, 0, 0, message.length), message]));
      expect(read(wire, places)).toEqual({ messages: sent.map((message) => Buffer.from(message)) });
    }),
    1000,
  );
});

test("a request with no envelope is one message, whether or not it gives its length", () => {
  check(
    fc.property(fc.uint8Array({ maxLength: 255 }), cuts, fc.boolean(), (sent, places, announced) => {
      const form = { enveloped: false, single: true, announcedBytes: announced ? sent.length : undefined };
      expect(read(Buffer.from(sent), places, form)).toEqual({ messages: [Buffer.from(sent)] });
    }),
  );
});

test("any bytes at all give the same messages or the same typed error, however they are cut", () => {
  const byte = fc.oneof({ arbitrary: fc.constant(0), weight: 6 }, fc.nat(255), fc.nat(3));
  check(
    fc.property(fc.array(byte, { size: "medium" }), cuts, fc.boolean(), (bytes, places, single) => {
      const outcome = read(Buffer.from(bytes), places, { single });
      expect(outcome).toEqual(read(Buffer.from(bytes), [], { single }));
      if ("error" in outcome) expect(["PROTOCOL_ERROR", "QUOTA_EXCEEDED"]).toContain(outcome.error);
    }),
    3000,
  );
});
