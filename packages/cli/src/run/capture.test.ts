import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Capture } from "./capture.ts";

test("it keeps the head and the tail, however the bytes are divided", () => {
  check(
    fc.property(fc.integer({ min: 2, max: 40 }), fc.array(fc.uint8Array({ maxLength: 50 })), (max, chunks) => {
      const capture = new Capture(max);
      for (const chunk of chunks) capture.add(chunk);
      const all = Buffer.concat(chunks);
      const [head, missing] = [Math.floor(max / 2), Math.max(0, all.length - max)];
      expect(capture.bytes).toEqual(Buffer.concat([all.subarray(0, head), all.subarray(head + missing)]));
      expect(capture.cut).toEqual(missing > 0 ? { offset: head, bytes: missing } : null);
    }),
  );
});
