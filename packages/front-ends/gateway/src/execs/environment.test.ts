import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PLAIN_NAMES } from "./environment.ts";

test("the manual lists every variable that is never masked", () => {
  const manual = readFileSync(new URL("../../../../../docs/gateway.md", import.meta.url), "utf8");
  const paragraph = manual.split("\n\n").find((text) => text.includes("`RUST_BACKTRACE`"));
  // Skip names that end with "_". Those are prefixes, which the code matches by a pattern and does not list in
  // PLAIN_NAMES.
  const listed = [...paragraph.matchAll(/`([A-Z_]*[A-Z])`/g)].map(([, name]) => name);
  expect(new Set(listed)).toEqual(PLAIN_NAMES);
});
