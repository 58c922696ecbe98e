import { check, cuts, cutUp } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Occurrences } from "./occurrences.ts";

const letters = (minLength, maxLength) =>
  fc.string({ unit: fc.constantFrom("a", "a", "b"), minLength, maxLength, size: "max" });

test("occurrences are counted and replaced as in the whole text, wherever it is cut", () => {
  const property = fc.property(
    letters(0, 40),
    letters(1, 6),
    letters(0, 3),
    cuts,
    (text, old, replacement, accesses) => {
      const pieces = cutUp(Buffer.from(text), accesses);
      const occurrences = new Occurrences(Buffer.from(old));
      const found = pieces.flatMap((piece) => occurrences.endsIn(piece, "count"));
      expect(found).toHaveLength([...text].filter((_, at) => text.startsWith(old, at)).length);
      occurrences.restart();
      const parts = pieces.flatMap((piece) => occurrences.replaceIn(piece, Buffer.from(replacement)).parts);
      expect(String(Buffer.concat([...parts, occurrences.heldBack]))).toBe(text.replaceAll(old, replacement));
    },
  );
  check(property, 1000);
});
