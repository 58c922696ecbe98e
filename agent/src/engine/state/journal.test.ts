import { readFileSync, writeFileSync } from "node:fs";
import { check } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, test } from "vitest";
import { setLogLevel } from "../../log.ts";
import { Budget } from "../../memory/budget.ts";
import { SharedMemory } from "../../memory/shared-memory.ts";
import { UNKNOWN_COMMAND, UsedIds } from "../used-ids.ts";
import { Journal } from "./journal.ts";
import { loadState } from "./load.ts";

setLogLevel("error");

const IDS = ["a", "b", "c", "d"];
const id = fc.constantFrom(...IDS);
const blank = {
  instanceId: "i",
  status: "exited",
  args: [],
  cwd: "/",
  user: "",
  envNames: [],
  labels: {},
  createdAt: 1,
};
const stored = (fields) => ({ record: { id: "", ...blank, ...fields }, outputBytes: 0, truncated: false, live: false });
const entry = fc.oneof(
  fc.record({ execution: fc.record({ id, command: fc.string({ unit: "binary" }) }).map(stored) }),
  fc.record({ used: fc.array(fc.tuple(id, fc.nat())) }),
);

function load(journal, budgetBytes = 1e9) {
  const usedIds = new UsedIds(new Budget(budgetBytes), new SharedMemory(), 600_000);
  return { ...loadState(journal, usedIds, budgetBytes), usedIds };
}

test("whatever part of it a power cut has lost, the last whole line about each id counts", () => {
  const journal = new Journal(folderForTest(), process.pid);
  check(
    fc.property(fc.array(entry), fc.nat(), fc.nat(300), fc.boolean(), (entries, place, length, cutShort) => {
      // Skip inputs with two equal lines. The check below looks lines up by their text, so it could not tell which of
      // the two was damaged.
      fc.pre(new Set(entries.map((each) => JSON.stringify(each))).size === entries.length);
      journal.rewrite(() => []);
      for (const each of entries) journal.append(each);
      const whole = readFileSync(journal.path);
      const from = place % whole.length;
      const to = Math.min(from + length, whole.length);
      const damaged = cutShort ? whole.subarray(0, from) : Buffer.from(whole).fill(0, from, to);
      writeFileSync(journal.path, damaged);

      const lines = new Set(String(damaged).split("\n"));
      const wanted = new Map();
      for (const { execution, used } of entries.filter((each) => lines.has(JSON.stringify(each)))) {
        for (const [id, value] of used ?? [[execution.record.id, execution]]) wanted.set(id, value);
      }
      // If only a damaged line names an id, the agent must assume that the id was used, though it cannot know by which
      // command.
      for (const id of IDS)
        if (!wanted.has(id) && String(damaged).includes(`"id":"${id}"`)) wanted.set(id, UNKNOWN_COMMAND);
      const { executions, usedIds, sameBoot } = load(journal);
      const found = (id) => executions.find(({ record }) => record.id === id) ?? usedIds.get(id);
      expect(IDS.map(found)).toEqual(IDS.map((id) => wanted.get(id)));
      expect(sameBoot).toBe(lines.has(String(whole).split("\n")[0]));
    }),
    300,
  );
});

test("JSON of any other shape is skipped", () => {
  const journal = new Journal(folderForTest(), process.pid);
  const kinds = fc.constantFrom("execution", "change", "sizes", "used", "ids", "agent");
  const stranger = fc.tuple(kinds, fc.jsonValue()).map(([kind, value]) => ({ [kind]: value }));
  const spoiled = fc
    .tuple(fc.constantFrom(...Object.keys(blank), "exit", "killed", "failure"), fc.constantFrom(null, [[]], -0.5))
    .map(([field, value]) => ({ execution: stored({ id: "spoiled", command: "", [field]: value }) }));
  check(
    fc.property(fc.array(fc.oneof(stranger, spoiled)), (lines) => {
      const good = { execution: stored({ id: "good", command: "true" }) };
      journal.rewrite(() => [...lines, good]);
      expect(load(journal).executions).toEqual([good.execution]);
    }),
  );
});

test("a record of format 1 whose long arguments are full of quotes and braces is read whole", () => {
  const journal = new Journal(folderForTest(), process.pid);
  const execution = stored({ id: "long", command: "true", args: Array(8).fill('{"\n'.repeat(43_000)) });
  journal.rewrite(() => [{ execution }]);
  expect(load(journal).executions).toEqual([execution]);
});

test("of a file that holds more than memory allows, the newest records and every id are kept", () => {
  const journal = new Journal(folderForTest(), process.pid);
  const ids = Array.from({ length: 200 }, (_, index) => `long-${index}`);
  const long = (id, bytes) => ({ execution: stored({ id, command: "true", args: ["x".repeat(bytes)] }) });
  journal.rewrite(() => [long("endless", 9_000_000), ...ids.map((id) => long(id, 100_000))]);
  const { executions, usedIds } = load(journal, 4_000_000);
  const kept = executions.map(({ record }) => record.id);
  expect(kept.length).toBeGreaterThan(3);
  expect(JSON.stringify(executions).length).toBeLessThan(1_000_000);
  expect(kept).toEqual(ids.slice(-kept.length));
  expect(["endless", ...ids].filter((id) => usedIds.get(id) === undefined)).toEqual(kept);
});
