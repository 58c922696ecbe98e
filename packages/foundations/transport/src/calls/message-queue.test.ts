import { check, cuts, cutUp } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { messageHeader } from "../frames/format.ts";
import { MessageQueue } from "./message-queue.ts";

const enveloped = (message) => Buffer.concat([messageHeader(message.length), message]);

test("messages come out whole, wherever their bytes are cut and whenever they are taken", () => {
  const message = fc.tuple(fc.constantFrom(0, 1, 300, 4000, 20_000), fc.string({ minLength: 1 }));
  check(
    fc.property(fc.array(message), cuts, fc.integer({ min: 1, max: 4 }), (given, places, takeEvery) => {
      const wanted = given.map(([size, fill]) => enveloped(Buffer.alloc(size, fill)));
      const queue = new MessageQueue(20_000);
      const taken = [];
      const takeAll = () => {
        for (let next = queue.take(); next; next = queue.take()) taken.push(next);
      };
      for (const [index, piece] of cutUp(Buffer.concat(wanted), places).entries()) {
        queue.push(piece);
        if (index % takeEvery === 0) takeAll();
        const { partial } = queue;
        if (!partial) continue;
        expect(partial.length).toBe(wanted[queue.taken].length - 5);
        expect(wanted[queue.taken].subarray(5, 5 + partial.bytes.length).equals(partial.bytes)).toBe(true);
      }
      takeAll();
      expect(taken.map((each, index) => wanted[index].equals(each))).toEqual(wanted.map(() => true));
      expect([queue.waitingBytes, queue.insideMessage]).toEqual([0, false]);
    }),
  );
});

test("tiny messages that wait share their buffers", () => {
  const queue = new MessageQueue(100);
  for (let count = 0; count < 10_000; count++) queue.push(messageHeader(0));
  const buffers = new Set(Array.from({ length: 10_000 }, () => queue.take().buffer));
  expect(buffers.size).toBeLessThan(10);
});
