import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { check } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, test } from "vitest";
import { setLogLevel } from "../../log.ts";
import { Journal } from "./journal.ts";

const id = fc.constantFrom("a", "b", "c", "d");
const entry = fc.oneof(
  fc.record({ execution: fc.record({ record: fc.record({ id, command: fc.string({ unit: "binary" }) }) }) }),
  fc.record({ used: fc.array(fc.tuple(id, fc.nat())) }),
);

test("whatever part of it a power cut has lost, the last whole line about each id counts", () => {
  setLogLevel("error");
  const folder = folderForTest();
  const path = join(folder, "journal.jsonl");
  const journal = new Journal(folder);
  check(
    fc.property(fc.array(entry), fc.nat(), fc.nat(300), fc.boolean(), (entries, place, length, cutShort) => {
      journal.rewrite([]);
      for (const each of entries) journal.append(each);
      const whole = readFileSync(path);
      const from = place % whole.length;
      const to = Math.min(from + length, whole.length);
      const damaged = cutShort ? whole.subarray(0, from) : Buffer.from(whole).fill(0, from, to);
      writeFileSync(path, damaged);

      const lines = new Set(String(damaged).split("\n"));
      const wanted = new Map();
      for (const { execution, used } of entries.filter((each) => lines.has(JSON.stringify(each)))) {
        for (const [id, value] of used ?? [[execution.record.id, execution]]) wanted.set(id, value);
      }
      // Two equal lines may differ in fate.
      fc.pre(new Set(entries.map((each) => JSON.stringify(each))).size === entries.length);
      const { executions, usedIds, sameBoot } = journal.load();
      expect(new Map([...executions.map((each) => [each.record.id, each]), ...usedIds])).toEqual(wanted);
      expect(sameBoot).toBe(lines.has(String(whole).split("\n")[0]));
    }),
    300,
  );
});
