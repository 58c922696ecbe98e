import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { escapeControls, escapeControlsInLines } from "./escape-controls.ts";

test("controls are shown, and other text stays", () => {
  expect(escapeControls("é€\x1b[2J\x9b\u202e\n\t")).toBe("é€\\u001b[2J\\u009b\\u202e\\n\\t");
  expect(escapeControlsInLines("a\r\n\tb\x07")).toBe("a\\r\n\tb\\u0007");
});

test("JSON keeps its value", () => {
  const unit = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("\\", "\x7f", "\x9b", "\u2028", "\u202e"));
  check(
    fc.property(fc.string({ unit }), (text) => {
      expect(JSON.parse(escapeControlsInLines(JSON.stringify(text)))).toBe(text);
    }),
  );
});
