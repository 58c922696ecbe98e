import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Lines, MAX_LINE_BYTES, OVERLAP_BYTES } from "./lines.ts";

function linesOf(text: string, pieceBytes = Infinity): (string | undefined)[] {
  const [bytes, lines, found] = [Buffer.from(text).toString("latin1"), new Lines(), [] as string[]];
  for (let at = 0; at < bytes.length; at += pieceBytes)
    for (const { line } of lines.take(bytes.slice(at, at + pieceBytes))) found.push(line);
  return [...found, lines.unfinished];
}

test.each([
  ["a\r\n\r\nb\r\r\nc", ["a", "", "b", "c"]],
  ["\r1%\r2%\n\n", ["1%", "2%", "", undefined]],
  ["\ufeff\x1b[?25l\x1b]0;title\x07up\x1b(B\x1b[m\x0f\n", ["up", undefined]],
])("the lines of %j", (text, lines) => {
  expect(linesOf(text)).toEqual(lines);
});

test("the lines are the same however the bytes are divided", () => {
  const texts = fc.string({ unit: fc.constantFrom("a", "é", "\n", "\r", "\x1b[1m", "x".repeat(3000)) });
  check(
    fc.property(
      texts,
      fc.integer({ min: 1, max: 9 }),
      (text, size) => void expect(linesOf(text, size)).toEqual(linesOf(text)),
    ),
  );
});

test("the longest text is found wherever it lies in a long line", () => {
  const text = "é".repeat(OVERLAP_BYTES / 2);
  for (let before = MAX_LINE_BYTES - OVERLAP_BYTES - 2; before < MAX_LINE_BYTES + 2; before++)
    expect(
      linesOf(`${"x".repeat(before)}${text}${"x".repeat(MAX_LINE_BYTES)}\n`).some((line) => line?.includes(text)),
    ).toBe(true);
});
