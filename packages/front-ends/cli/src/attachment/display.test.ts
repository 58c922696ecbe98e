import { expect, test } from "vitest";
import { Display } from "./display.ts";

/** Feeds `history` and then `live` to a Display one byte at a time, and returns what it writes to the terminal. */
function written(history, live) {
  const display = new Display(history.length);
  const events = [...Buffer.from(history + live, "latin1")].map((byte, at) =>
    display.prepare({ stream: "stdout", bytes: Uint8Array.of(byte), cursor: at + 1 }),
  );
  return Buffer.concat(events.map(({ bytes }) => bytes)).toString("latin1");
}

test.each([
  "\x1b[6n",
  "\x1b[>c",
  "\x1bZ",
  "\x05",
  "\x07",
  "\x1b[?2026$p",
  "\x1b[?u",
  "\x1b[?4m",
  "\x1b[21t",
  "\x1b]4;1;?\x07",
  "\x1b]52;c;aGk=\x1b\\",
  "\x1bP+q544e\x1b\\",
  "\x1b_Ga=q\x1b\\",
  "\xc2\x9a",
  "\x1b[?2048h\x1b[?2048l",
])("%j is dropped from history, and passed on when it is live", (sequence) => {
  expect(written(`\x1b[31ma${sequence}b`, sequence)).toBe(`\x1b[31mab${sequence}`);
});

test("a query that the program finishes after the attach is live", () => {
  expect(written("a\x1b[6", "n")).toBe("a\x1b[6n");
});

test("only the focus report that the screen has caused is dropped", () => {
  const display = new Display(9);
  display.prepare({ stream: "stdout", bytes: Buffer.from("\x1b[?1004h"), cursor: 9, screen: { cols: 80, rows: 24 } });
  expect(display.keysIn(Buffer.from("\x1b[Ia")).toString()).toBe("a");
  expect(display.keysIn(Buffer.from("\x1b[O")).toString()).toBe("\x1b[O");
});

test("the notice of a lost connection never splits a sequence of the program", () => {
  const display = new Display(0);
  const print = (text) => Buffer.from(display.prepare({ stream: "stdout", bytes: Buffer.from(text), cursor: 0 }).bytes);
  print("\x1b[3");
  expect(display.showConnection("lost")).toBe(true);
  expect(print("1m").toString()).toBe("1m\x1b[22;0t\x1b]2;guestwire: reconnecting\x07");
});
