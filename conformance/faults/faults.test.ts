import { expect, test } from "vitest";
import { listCases } from "../src/index.ts";
import { editedSources } from "./harness/plant.ts";
import { faults } from "./index.ts";

test("every edit matches the example backend's source exactly once", async () => {
  const outcomes = await Promise.allSettled(faults.map(editedSources));
  expect(outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason.message] : []))).toEqual([]);
});

test("every fault names a case that exists", () => {
  const names = new Set(listCases().map(({ name }) => name));
  expect(faults.filter(({ caughtBy }) => !names.has(caughtBy)).map(({ name }) => name)).toEqual([]);
});

test.each([
  ["no", "package absent"],
  ["several", "func "],
])("an edit with %s matches is refused", async (_, from) => {
  const fault = { name: "is wrong", rule: "1.1", edits: [{ file: "main.go", from, to: "" }] };
  await expect(editedSources(fault)).rejects.toThrow(/^a backend that is wrong: main.go has \d+ matches, not one/);
});
