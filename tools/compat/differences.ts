// Judges a run of tests or conformance cases, in which some may be expected to fail because of a documented change.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Report } from "@guestwire/conformance";
import { expect } from "vitest";
import { ROOT } from "../setup/step.mjs";

export interface Outcomes {
  passed: string[];
  /** What each failure said, by the name of its test or case. */
  failed: Record<string, string>;
}

/** A test or a case that fails because of a change for which CHANGELOG.md gives an upgrade step. */
export interface Difference {
  name: string;
  /** What the failure says, so that another fault cannot hide behind this one. */
  failure: RegExp;
  /** Words from the entry in CHANGELOG.md. */
  changelog: string;
}

/** Exactly the listed differences must have failed. So a difference that has gone away must be taken off its list. */
export function expectOnlyDifferences({ passed, failed }: Outcomes, differences: Difference[]): void {
  expect(passed.length, "the number that passed").toBeGreaterThan(0);
  for (const { changelog } of differences) expectInChangelog(changelog);
  const expected = differences.map(({ name, failure }) => [name, expect.stringMatching(failure)]);
  expect(failed).toEqual(Object.fromEntries(expected));
}

export function expectInChangelog(words: string): void {
  const changelog = readFileSync(join(ROOT, "CHANGELOG.md"), "utf8").replace(/\s+/g, " ");
  expect(changelog.includes(words), `CHANGELOG.md has an entry with the words: ${words}`).toBe(true);
}

/** Both commits' conformance runners report in this form. A case that did not run is in neither group. */
export function outcomesOfCases({ results }: Pick<Report, "results">): Outcomes {
  const failures = results.filter(({ verdict }) => verdict === "failed" || verdict === "broken");
  return {
    passed: results.filter(({ verdict }) => verdict === "passed").map(({ name }) => name),
    failed: Object.fromEntries(failures.map(({ name, reason = "" }) => [name, reason])),
  };
}
