import type { CaseResult, Goal, Report, Verdict } from "../run/results.ts";
import { verdictOf } from "./detail.ts";
import { formatProfileResult } from "./profile.ts";
import { formatDetail } from "./text.ts";

const ELEMENTS: Record<Verdict, "failure" | "error" | "skipped" | undefined> = {
  passed: undefined,
  failed: "failure",
  "unexpected-pass": "failure",
  broken: "error",
  unsupported: "skipped",
  skipped: "skipped",
  "known-failure": "skipped",
};

export function formatJunit({ subject, results: ofCases, durationMs, profile }: Report): string {
  const results = [...ofCases, ...asCase(profile?.wanted)];
  const count = (element: string): number => results.filter(({ verdict }) => ELEMENTS[verdict] === element).length;
  const totals = `tests="${results.length}" failures="${count("failure")}" errors="${count("error")}"`;
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${totals}>`,
    `  <testsuite name="${xml(subject)}" ${totals} skipped="${count("skipped")}" time="${durationMs / 1000}">`,
    ...(profile
      ? [`    <properties><property name="profile" value="${xml(profile.reached ?? "none")}"/></properties>`]
      : []),
    ...results.map((result) => `    ${testCase(result)}`),
    ...(profile ? [`    <system-out>${xml(formatProfileResult(profile))}</system-out>`] : []),
    "  </testsuite>",
    "</testsuites>\n",
  ].join("\n");
}

/**
 * Reports the requested profile as one more test case, so that a CI system that reads only this file sees a missed
 * profile.
 */
function asCase(goal: Goal | undefined): CaseResult[] {
  if (!goal) return [];
  const verdict = goal.obstacles.length > 0 ? "failed" : "passed";
  return [{ name: `profile/${goal.name}`, rules: [], verdict, reason: goal.obstacles.join(" "), durationMs: 0 }];
}

function testCase(result: CaseResult): string {
  const { name, verdict, reason, durationMs } = result;
  const head = `<testcase classname="${xml(name.split("/")[0] ?? "")}" name="${xml(name)}" time="${durationMs / 1000}"`;
  const element = ELEMENTS[verdict];
  if (!element) return `${head}/>`;
  const message = xml(`${verdictOf(result)}: ${reason}`);
  return `${head}><${element} message="${message}">${xml(formatDetail(result))}</${element}></testcase>`;
}

/** XML 1.0 has no way to write most control characters, even as references. */
function xml(text: string): string {
  return text
    .replace(/(?![\t\n])[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd")
    .replace(/[<>&"]/g, (char) => `&#${char.charCodeAt(0)};`);
}
