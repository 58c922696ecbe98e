import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Capture } from "./capture.ts";

test("it keeps the head and the tail, however the bytes are divided", () => {
  const chunks = fc.array(fc.uint8Array({ maxLength: 50 }));
  check(
    fc.property(fc.nat(40), fc.nat(10), chunks, (wanted, spare, chunks) => {
      const capture = new Capture(wanted + spare);
      for (const chunk of chunks) capture.add(chunk);
      const all = Buffer.concat(chunks);
      const [head, missing] = [Math.ceil(wanted / 2), Math.max(0, all.length - wanted)];
      const { bytes, cut } = capture.excerpt(wanted);
      expect(Buffer.from(bytes)).toEqual(Buffer.concat([all.subarray(0, head), all.subarray(head + missing)]));
      expect(cut).toEqual(missing > 0 ? { offset: head, bytes: missing } : null);
    }),
  );
});
