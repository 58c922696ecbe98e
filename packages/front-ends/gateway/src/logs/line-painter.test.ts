import { expect, test } from "vitest";
import { LinePainter, withoutStyles } from "./line-painter.ts";

function paint(text) {
  const painter = new LinePainter();
  painter.write("stdout", text);
  return painter.takeLine();
}

test.for([
  ["a\x1b(B\x1b[mb\r", "ab"],
  ["long line\rshort", "shortline"],
  ["long line\r\x1b[Kshort", "short"],
  ["long line\x1b[2K\x1b[1Gshort", "short"],
  ["abc\x1b[2D\x1b[1K", "  c"],
  ["abc\x1b[2;0K", ""],
  ["a\x1b]0;[C\x07b", "ab"],
  ["a\x1b[2Cb\bc", "a  c"],
  ["\x1b]8;;http://a\x1b\\link\x1b]8;;\x07\x1b[?25l\x1b[>4;2m\x07", "link"],
  ["😀😀\rx", "x😀"],
  ["a\tb\x1b[3", "a\tb"],
  ["\x1b[999999999Cx", `${" ".repeat(500)}x`],
])("%j is shown as %j", ([written, shown]) => {
  expect(paint(written).reduce((all, { text }) => all + text, "")).toBe(shown);
  expect([undefined, shown]).toContain(withoutStyles(written));
});

test("a long control string is passed over, whatever it holds", () => {
  expect(withoutStyles(`a\x1b]0;${"[".repeat(2 ** 20)}\x07b\x1b]0;[C`)).toBe("ab");
});

test.for([
  ["1;31", { bold: true, color: 1 }],
  ["1;94;102;22", { color: 12, background: 10 }],
  ["38;5;200;48;2;1;2;255;4", { color: 200, background: "#0102ff", underline: true }],
  ["38:2::1:2:3;58;5;1", { color: "#010203" }],
  ["31;;7", { inverse: true }],
])("the rendition %s gives %j", ([parameters, style]) => {
  expect(paint(`\x1b[${parameters}mx`)).toEqual([{ ...style, stream: "stdout", text: "x" }]);
});
