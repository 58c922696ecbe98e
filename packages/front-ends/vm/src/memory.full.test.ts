// The slowest of the heavy uses that must not exhaust a default guest's memory. memory.guest.test.ts has the others.
import { expect, test } from "vitest";
import { guestWithEnoughMemory } from "../test/small-guest.ts";

const guest = guestWithEnoughMemory();

test("a thousand commands with one argument of 100 KB", async () => {
  const args = ["x".repeat(100_000)];
  const runSome = async () => {
    for (let count = 0; count < 250; count++)
      expect((await guest.vm.exec({ command: "true", args })).exit).toEqual({ kind: "exited", code: 0 });
  };
  await Promise.all(Array.from({ length: 4 }, runSome));
});
