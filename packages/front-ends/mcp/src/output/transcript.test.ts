import { createHash } from "node:crypto";
import { check, cuts, cutUp } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Transcript } from "./transcript.ts";

const MAX = 1 << 20;

async function shown(pieces, terminal = null) {
  const transcript = new Transcript(MAX, terminal);
  for (const piece of pieces) await transcript.write(Buffer.from(piece));
  await transcript.flush(true);
  return transcript.excerpt().cutTo(MAX).text;
}

const numbers = (count) => Array.from({ length: count }, (_, n) => `${n}\n`).join("");
const KEPT = [
  "all:\n\tcc -o a a.c \t\n\n \n",
  "--- a\n+++ b\n@@ -1 +1 @@\n \n-a  \n+a\n\n\n",
  `${"long 語 ".repeat(3000)}\nend`,
  `${"x".repeat(1024)}\n${"x".repeat(1023)}語\n${"x".repeat(2048)}`,
  "é e\u0301 👩‍💻 ع\n",
  numbers(5000),
];

test.each(KEPT.map((text, n) => [n, text]))("text %d is kept as it is, also around a redraw", async (_n, text) => {
  expect(await shown([text])).toBe(text);
  expect(await shown(["1\r2\n", text])).toBe(`2\n${text}`);
  expect(await shown([text, "\n1\r2"])).toBe(`${text}\n2`);
});

const DRAWN = [
  ["10%\r100%\ndone\n", "100%\ndone\n"],
  ["🚀 a\x1b[4Gb", "🚀 b"],
  ["abcdef\rXY", "XYcdef"],
  ["a\r\nb\r\n", "a\nb\n"],
  ["_\bb|\b/\b-", "b-"],
  ["\x1b[1;31mred\x1b(B\x1b[m \x1b[38:5:2m€\x1b[K\x07", "red €"],
  ["\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\", "link"],
  ["a: 0\nb: 0\n\x1b[2A\x1b[2Ka: 1\n\x1b[2Kb: 1\n", "a: 1\nb: 1\n"],
  ["a\x1b7\nb\x1b8c\n\n", "ac\nb\n"],
  ["a\x1b[6n\x1b[?25l", "a"],
  ["a\nb\nc\x1b[A\x1b[2147483647Mz", "a\nz"],
  ["\u{1fae0} a\x1b[4Gb", "\u{1fae0} b"],
  ["a\0b\0", "a␀b␀"],
  ["a\x1b[3", "a"],
];

test.each(DRAWN)("%j shows as %j, wherever it is split", async (written, text) => {
  const bytes = Buffer.from(written);
  expect(await shown([bytes])).toBe(text);
  expect(await shown([...bytes].map((byte) => [byte]))).toBe(text);
});

test("a repeat is cut to the width, and a cell with very many combining marks is not repeated", async () => {
  const terminal = { cols: 20, rows: 5 };
  expect(await shown(["a\x1b[2147483647b"], terminal)).toBe("a".repeat(21));
  expect(await shown(["a\r\x1b[2147483647Sb"], terminal)).toBe("b");
  const piled = `x${"\u0301".repeat(20_000)}`;
  expect(await shown([piled, "\x1b[1000b".repeat(50), "end"])).toBe(`${piled}end`);
});

test("no row is lost or doubled as it scrolls off, whatever happens to the screen", async () => {
  const rows = numbers(300);
  expect(await shown([rows, "\x1b[Alast\x1b[K\n", rows.repeat(20), "\x1b[Aend\n"])).toBe(
    `${numbers(299)}last\n${rows.repeat(19)}${numbers(299)}end\n`,
  );
  const typed = rows.replaceAll("\n", "\r\n");
  const terminal = { cols: 20, rows: 5 };
  expect(await shown([typed, `\x1b[?1049h${typed}\x1b[?1049l`, typed], terminal)).toBe(rows + rows);
  expect(await shown([typed, "\x1b[5;5H\x1b[4;5r\x1b[5H\n\n\n\x1b[r\x1b[5H"], terminal)).toBe(`${numbers(299)}\n`);
});

test("binary data is one note, and text in another encoding is not", async () => {
  const noise = Buffer.concat(Array.from({ length: 4000 }, (_, n) => createHash("sha256").update(`${n}`).digest()));
  expect(await shown(["before\n", noise, "\0after\n", numbers(500)])).toBe(
    `before\n[128001 bytes of binary data]\nafter\n${numbers(500)}`,
  );
  expect(await shown([Buffer.from("Grüße aus Köln, schöne Äpfel\n", "latin1")])).toBe("Gr��e aus K�ln, sch�ne �pfel\n");
});

test("any bytes in any pieces leave no control character", async () => {
  const piece = fc.oneof(fc.constantFrom(...DRAWN.map(([written]) => written)), fc.uint8Array({ maxLength: 8 }));
  await check(
    fc.asyncProperty(fc.array(piece), cuts, async (pieces, places) => {
      const bytes = Buffer.concat(pieces.map((each) => Buffer.from(each)));
      expect(await shown(cutUp(bytes, places))).not.toMatch(/[^\P{Control}\t\n]/u);
    }),
    50,
  );
});
