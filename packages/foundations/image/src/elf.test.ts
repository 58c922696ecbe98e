import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { check } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readElf } from "./elf.ts";

test("a damaged program is read as far as it goes, or is no ELF file", () => {
  const path = join(folderForTest(), "program");
  const whole = readFileSync("/bin/sh");
  expect(readElf("/bin/sh").needed).toEqual(expect.arrayContaining([expect.stringMatching(/^libc\./)]));
  // Only the first KiB is changed, since that holds the headers with every offset and count.
  const change = fc.tuple(fc.nat(1024), fc.constantFrom(0, 1, 0x7f, 0xff));
  check(
    fc.property(fc.array(change), fc.option(fc.nat(whole.length)), (changes, length) => {
      const bytes = Buffer.from(whole);
      for (const [at, value] of changes) bytes[at] = value;
      writeFileSync(path, bytes.subarray(0, length ?? undefined));
      expect(readElf(path)).toBeOneOf([undefined, expect.objectContaining({ needed: expect.any(Array) })]);
    }),
    200,
  );
});
