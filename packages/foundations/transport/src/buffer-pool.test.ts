import { setImmediate } from "node:timers/promises";
import { collectGarbage } from "@guestwire/linux";
import { expect, test } from "vitest";
import { BufferPool } from "./buffer-pool.ts";

test("buffers of the pool's size are used again, up to its limit", () => {
  const pool = new BufferPool(8, 2);
  const given = [Buffer.alloc(9), pool.take(), pool.take(), pool.take()];
  for (const buffer of given) pool.give(buffer);
  expect([pool.take(), pool.take(), pool.take()].map((buffer) => given.indexOf(buffer))).toEqual([2, 1, -1]);
});

test("a collection empties the pool", async () => {
  const pool = new BufferPool(8, 2);
  const buffer = pool.take();
  pool.give(buffer);
  await setImmediate();
  // The first call may only finish a garbage collection that began before the pool was filled. The second runs a whole
  // one.
  collectGarbage();
  collectGarbage();
  expect(pool.take()).not.toBe(buffer);
});
