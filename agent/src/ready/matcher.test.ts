import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { RE2JS } from "re2js";
import { expect, test } from "vitest";
import { Fault } from "../fault.ts";
import { patternMatcher } from "./matcher.ts";

test.each([
  "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
  String.raw`(\d{1,3}\.){3}\d{1,3}:\d{1,5}`,
  String.raw`\x{1000}\p{Greek}[{9999}]\Q{9999}\E`,
  ".{1000}",
])("%s is small enough", (pattern) => {
  expect(patternMatcher(pattern).test("")).toBe(false);
});

test("no pattern that is accepted compiles to a large program", () => {
  const parts = ["a", "bcdefgh", "(", "(", ")", ")", "{40}", "{0,30}", "{25,}", "{0}", "|", "?", "*", "(?i)", "(?:"];
  const odd = ["\\Q", "\\E", "\\(", "\\)", "[)]", "[](]", "[[:alpha:])]", "\\x{29}", "\\pL"];
  check(
    fc.property(fc.array(fc.constantFrom(...parts, ...odd), { minLength: 1, maxLength: 12 }), (pieces) => {
      const pattern = `(${pieces.join("")}){25}`;
      try {
        patternMatcher(pattern);
      } catch (error) {
        return void expect(error).toBeInstanceOf(Fault);
      }
      expect(RE2JS.compile(pattern).programSize()).toBeLessThan(4096);
    }),
  );
});
