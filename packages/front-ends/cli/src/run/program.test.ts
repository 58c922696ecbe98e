import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { check } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, test } from "vitest";
import { programOf } from "./program.ts";

test("a script is the same program however it was saved", async () => {
  const script = join(folderForTest(), "script");
  const first = fc.constantFrom(
    ["#!/bin/bash", { command: "/bin/bash", args: [] }],
    ["#! /usr/bin/env  python3 -u\t", { command: "/usr/bin/env", args: ["python3 -u"] }],
    ["# no interpreter", { command: undefined, args: [] }],
  );
  const line = fc.string({ unit: "grapheme" });
  const saving = fc.record({
    mark: fc.constantFrom("", "\uFEFF"),
    end: fc.constantFrom("\n", "\r\n", "\r"),
    last: fc.nat(2),
  });
  await check(
    fc.asyncProperty(first, fc.array(line), saving, async ([top, interpreter], lines, { mark, end, last }) => {
      const text = (newline) => [top, ...lines].join(newline) + newline.repeat(last);
      writeFileSync(script, mark + text(end));
      expect(await programOf([], { script })).toEqual({
        ...interpreter,
        script: Buffer.from(text("\n")),
        scriptArgs: [],
      });
    }),
  );
});
