import { constants } from "node:os";
import { expect, test } from "vitest";
import { LINUX_SIGNALS, signalName, signalNumber } from "./signals.ts";

test("every name has the number that this kernel gives it", () => {
  expect(Object.fromEntries(Object.keys(constants.signals).map((name) => [name, signalNumber(name)]))).toEqual({
    ...constants.signals,
  });
  for (const name of LINUX_SIGNALS) expect(signalName(constants.signals[name])).toBe(name);
});

test.each(["SIGINT", "INT", "int", "SigInt"])("%s is signal 2", (name) => expect(signalNumber(name)).toBe(2));

test.each(["", "SIG", "SIGSIGINT", "RTMIN", "2"])("%j is no name", (name) => {
  expect(signalNumber(name)).toBeUndefined();
});

test.each([0, 32, 40, 64, -1])("%i has no name", (number) => expect(signalName(number)).toBeNull());
