import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isoTime } from "./log.ts";

test("a time is written as toISOString writes it", () => {
  const date = fc.date({ min: new Date(0), max: new Date("9999-12-31"), noInvalidDate: true });
  check(
    fc.property(date, (each) => void expect(isoTime(each)).toBe(each.toISOString())),
    200,
  );
});
