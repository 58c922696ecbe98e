import { expect, test } from "vitest";
import { runSoak } from "../fixtures/run.ts";
import { findLeaks } from "./census.ts";
import { auditLedger } from "./ledger.ts";
import { KINDS } from "./soak.ts";

test("a short soak finds nothing lost, doubled, wrong or left behind", { timeout: 600_000 }, async () => {
  const report = await runSoak("--count", "1000", "--concurrency", "40", "--seed", "1");
  expect(report).toMatch(/^1000 executions, [1-9]\d+ cut connections and [1-9]\d* kills/m);
  for (const { name } of KINDS) expect(report).toMatch(new RegExp(`^  ${name} +[1-9]`, "m"));
});

test("the audit tells a program that was lost, doubled or not asked for", () => {
  const told = new Map(Object.entries(["once", "once", "once", "never", "at most once"]).map(([k, v]) => [+k, v]));
  expect(auditLedger("0\n2\n2\n3\n9\n", told)).toEqual([
    "job 1 ran 0 times, and had to run once",
    "job 2 ran 2 times, and had to run once",
    "job 3 ran 1 times, and had to run never",
    "job 9 ran 1 times, and had to run never",
  ]);
});

test("the census tells one descriptor too many, and a budget that is not empty", () => {
  const census = (descriptors, heap) => ({
    agent: { "budget bytes": 1 },
    client: { "heap bytes": heap },
    gateway: { descriptors },
  });
  expect(findLeaks(census(20, 1e7), census(21, 1.1e7))).toEqual([
    "the agent's budget bytes went from 0 to 1",
    "the gateway's descriptors went from 20 to 21",
  ]);
});
