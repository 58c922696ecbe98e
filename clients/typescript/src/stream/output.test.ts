import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Output } from "./output.ts";

const spell = ({ stream, bytes, cursor }) =>
  stream === "gap"
    ? [`gap ${cursor}`]
    : [...bytes].map((byte, at) => `${stream} ${cursor - bytes.length + at} ${byte}`);

test("events come out once and in log order, however reads and arrivals interleave", () => {
  const step = fc.tuple(fc.constantFrom("stdout", "stdout", "stderr", "gap", "read"), fc.uint8Array({ minLength: 1 }));
  check(
    fc.property(fc.array(step, { size: "medium" }), (steps) => {
      const output = new Output(() => {});
      const [wanted, taken] = [[], []];
      let cursor = 0;
      for (const [stream, bytes] of steps) {
        if (stream === "read") taken.push(output.take());
        else {
          cursor += bytes.length;
          const event = { stream, cursor, bytes: stream === "gap" ? new Uint8Array() : bytes };
          wanted.push(...spell(event));
          output.push(event);
        }
      }
      output.end();
      for (let event = output.take(); event; event = output.take()) taken.push(event);
      expect(taken.filter(Boolean).flatMap(spell)).toEqual(wanted);
      expect(output.heldBytes).toBe(0);
    }),
  );
});

test("small writes that wait are kept by their bytes, not by their count", () => {
  const output = new Output(() => {});
  for (let cursor = 1; cursor <= 200_000; cursor++) output.push({ stream: "stdout", bytes: Uint8Array.of(7), cursor });
  expect(output.heldBytes).toBeLessThan(210_000);
});
