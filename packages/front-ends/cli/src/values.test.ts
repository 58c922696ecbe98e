import { check, textOf } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { collectPair, parseCount, parseDecimal, parseDuration, parseSize } from "./values.ts";

test.each([
  ["30", 30_000],
  ["0.3", 300],
  ["250ms", 250],
  ["1.5s", 1500],
  ["5m", 300_000],
  ["1h30m", 5_400_000],
  ["1d", 86_400_000],
])("the duration %s", (text, ms) => expect(parseDuration(text)).toBe(ms));

test.each(["", "s", "-1", "1m30", "5 s", "5min", "1e3", "1,5", "5M"])("%j is no duration", (text) => {
  expect(() => parseDuration(text)).toThrow(/Give a duration/);
});

test.each([
  ["4096", 4096],
  ["12B", 12],
  ["64k", 65_536],
  ["256M", 256 << 20],
  ["256MB", 256 << 20],
  ["1.5GiB", 1536 << 20],
])("the size %s", (text, bytes) => expect(parseSize(text)).toBe(bytes));

test.each(["", "M", "-1", "1X", "1,000", "99999999T"])("%j is no size", (text) => {
  expect(() => parseSize(text)).toThrow(/Give a size/);
});

test("numbers", () => {
  expect([parseCount("0"), parseCount("12"), parseDecimal(".5")]).toEqual([0, 12, 0.5]);
  for (const text of ["", "-1", "1.5", "0x10"]) expect(() => parseCount(text)).toThrow(/whole number/);
  expect(() => parseDecimal("two")).toThrow(/Give a number/);
});

test("a pair is split at its first =, and the last of a key wins", () => {
  expect(collectPair("A=b=c", collectPair("E=", collectPair("A=1")))).toEqual({ A: "b=c", E: "" });
  for (const text of ["A", "=b"]) expect(() => collectPair(text)).toThrow(/KEY=value/);
});

test("a duration is the sum of its parts, and a size its number times its unit", () => {
  const part = fc.tuple(fc.nat(9999), fc.constantFrom(["ms", 1], ["s", 1e3], ["m", 6e4], ["h", 36e5], ["d", 864e5]));
  const unit = fc.constantFrom(["", 0], ["b", 0], ["K", 10], ["kb", 10], ["MiB", 20], ["g", 30], ["T", 40]);
  check(
    fc.property(fc.array(part, { minLength: 1 }), fc.nat(8000), unit, (parts, count, [suffix, bits]) => {
      const sum = parts.reduce((total, [number, [, ms]]) => total + number * ms, 0);
      expect(parseDuration(parts.map(([number, [name]]) => number + name).join(""))).toBe(sum);
      expect(parseSize(count + suffix)).toBe(count * 2 ** bits);
    }),
  );
});

test("any text is an exact number, 0 or more, or is refused with an example", () => {
  const parser = fc.constantFrom(parseDuration, parseSize, parseCount, parseDecimal);
  check(
    fc.property(parser, textOf("1", "0", ".", "9".repeat(160), "s", "m", "d", "K", "iB", "-", "e"), (parse, text) => {
      let value: number;
      try {
        value = parse(text);
      } catch (error) {
        return void expect(error.message).toMatch(/^Give /);
      }
      expect(value >= 0 && value <= Number.MAX_SAFE_INTEGER, `${value}`).toBe(true);
      if (parse !== parseDecimal) expect(value % 1).toBe(0);
    }),
    3000,
  );
});
