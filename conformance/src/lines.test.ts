import { check, cuts, cutUp, textOf } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readLines } from "./lines.ts";

test("a driver's lines come out whole, up to one that is too long, wherever the chunks end", async () => {
  await check(
    fc.asyncProperty(textOf("\n", "\r\n", "{}", "é", "x".repeat(7)), cuts, async (text, places) => {
      const lines = text.split("\n");
      const tooLong = lines.findIndex((line) => Buffer.byteLength(line) > 16);
      const read = [];
      try {
        for await (const line of readLines(cutUp(Buffer.from(text), places), 16)) read.push(String(line));
      } catch (error) {
        read.push(error.message);
      }
      expect(read).toEqual(
        tooLong < 0 ? lines.slice(0, -1) : [...lines.slice(0, tooLong), "a line is longer than 16 bytes"],
      );
    }),
    1000,
  );
});
