import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { native } from "./native.ts";

test("the interface Native declares exactly the functions that the addon exports", () => {
  // An interface does not exist at run time, so its methods are read from the source.
  const source = readFileSync(new URL("native.ts", import.meta.url), "utf8");
  const [body] = /^export interface Native \{$.*?^\}$/ms.exec(source);
  const declared = [...body.matchAll(/^ {2}(\w+)\(/gm)].map(([, name]) => name);
  expect(declared.sort()).toEqual(Object.getOwnPropertyNames(native()).sort());
});
