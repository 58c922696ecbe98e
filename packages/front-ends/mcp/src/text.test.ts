import { check, cuts, cutUp } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { toText, wholeCharacters } from "./text.ts";

test("bytes read in any pieces show as they would whole", () => {
  const piece = fc.oneof(fc.string({ unit: "binary", maxLength: 3 }), fc.uint8Array({ maxLength: 3 }));
  check(
    fc.property(fc.array(piece), cuts, (pieces, places) => {
      const bytes = Buffer.concat(pieces.map((each) => Buffer.from(each)));
      let [shown, held] = ["", Buffer.alloc(0)];
      for (const next of cutUp(bytes, places)) {
        const read = Buffer.concat([held, next]);
        const whole = wholeCharacters(read);
        [shown, held] = [shown + toText(whole), read.subarray(whole.length)];
        expect(held.length).toBeLessThan(4);
      }
      expect(shown + toText(held)).toBe(toText(bytes));
    }),
    1000,
  );
});
