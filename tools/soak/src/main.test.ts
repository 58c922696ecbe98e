import { expect, test } from "vitest";
import { runSoak } from "../fixtures/run.ts";
import { findLeaks } from "./census.ts";
import { KINDS } from "./jobs/kinds.ts";
import { auditLedger } from "./ledger.ts";
import { DISTURBANCES, Tally } from "./tally.ts";

test("a short soak finds nothing lost, doubled, wrong or left behind", { timeout: 600_000 }, async () => {
  const report = await runSoak("--count", "700", "--concurrency", "40", "--seed", "1");
  expect(Number(/^Seed 1 passed: (\d+) executions$/m.exec(report)?.[1])).toBeGreaterThanOrEqual(700);
  for (const name of [...KINDS.map((kind) => kind.name), ...DISTURBANCES])
    expect(report).toMatch(new RegExp(`^  ${name} +[1-9]`, "m"));
});

test("the audit finds a program that was lost, doubled or not asked for", () => {
  const expected = new Map(Object.entries(["once", "once", "once", "never", "at most once"]));
  expect(auditLedger("0\n2\n2\n3\n9\n", expected)).toEqual({
    programsRun: 4,
    problems: [
      "start 1 ran 0 times, and had to run once",
      "start 2 ran 2 times, and had to run once",
      "start 3 ran 1 times, and had to run never",
      "start 9 ran 1 times, and had to run never",
    ],
  });
});

test("a disturbance that never happened is a problem", () => {
  const tally = new Tally();
  for (const name of DISTURBANCES) tally.add(name, name === "kills of the gateway" ? 0 : 1);
  expect(tally.findMissing(DISTURBANCES)).toEqual(['this run had no "kills of the gateway"']);
});

test("the census finds one descriptor too many, and a budget that is not empty", () => {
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
