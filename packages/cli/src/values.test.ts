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
