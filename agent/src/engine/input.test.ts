import { randomBytes } from "node:crypto";
import { WOULD_BLOCK } from "@guestwire/linux";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Budget } from "../memory/budget.ts";
import { SharedMemory } from "../memory/shared-memory.ts";
import { Input } from "./input.ts";

const { slots } = new SharedMemory();
const CONTENT = randomBytes(1_000_000);

test("writes that are delayed, repeated and reordered reach the program once and in order", () => {
  const position = fc.nat(CONTENT.length);
  const step = fc.oneof(
    fc.record({ back: position, size: fc.nat(400_000) }),
    fc.record({ skip: fc.integer({ min: 1, max: 9 }) }),
    fc.record({ read: position }),
  );
  check(
    fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
      const budget = new Budget(1e9);
      const input = new Input(budget, slots.allocate(), () => {});
      const got = [];
      const pipe = { room: 0, wake: undefined, closed: false };
      input.connect({
        write(bytes) {
          const count = Math.min(bytes.length, pipe.room);
          pipe.room -= count;
          got.push(Buffer.from(bytes.subarray(0, count)));
          return count || WOULD_BLOCK;
        },
        whenWritable: (wake) => Object.assign(pipe, { wake }),
        close: () => Object.assign(pipe, { closed: true }),
      });
      const read = (bytes) => {
        pipe.room += bytes;
        pipe.wake?.();
      };
      const send = (offset, size) =>
        input.write(offset, CONTENT.subarray(offset, offset + size), offset + size >= CONTENT.length);

      for (const each of steps) {
        const { offset, limit, ended } = input.state;
        if ("read" in each) read(each.read);
        else if ("back" in each) send(Math.max(0, offset - each.back), each.size);
        else
          expect(() => input.write(offset + each.skip, Buffer.of(1), false)).toThrow(
            ended ? /input ended/ : /was skipped/,
          );
        expect(input.state.offset).toBeLessThanOrEqual(limit);
        expect(input.state.limit).toBeGreaterThanOrEqual(limit);
      }
      read(CONTENT.length);
      while (!input.state.ended) send(input.state.offset, CONTENT.length);
      expect(Buffer.concat(got).equals(CONTENT)).toBe(true);
      expect([pipe.closed, budget.used]).toEqual([true, 0]);
    }),
  );
});
