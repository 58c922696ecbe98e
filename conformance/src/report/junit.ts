import type { CaseResult, Report, Verdict } from "../run/results.ts";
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

export function formatJunit({ subject, results, durationMs }: Report): string {
  const count = (element: string): number => results.filter(({ verdict }) => ELEMENTS[verdict] === element).length;
  const totals = `tests="${results.length}" failures="${count("failure")}" errors="${count("error")}"`;
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${totals}>`,
    `  <testsuite name="${xml(subject)}" ${totals} skipped="${count("skipped")}" time="${durationMs / 1000}">`,
    ...results.map((result) => `    ${testCase(result)}`),
    "  </testsuite>",
    "</testsuites>\n",
  ].join("\n");
}

function testCase(result: CaseResult): string {
  const { name, verdict, reason, durationMs } = result;
  const head = `<testcase classname="${xml(name.split("/")[0] ?? "")}" name="${xml(name)}" time="${durationMs / 1000}"`;
  const element = ELEMENTS[verdict];
  if (!element) return `${head}/>`;
  const message = xml(`${verdict}: ${reason}`);
  return `${head}><${element} message="${message}">${xml(formatDetail(result))}</${element}></testcase>`;
}

/** XML 1.0 has no way to write most control characters, even as references. */
function xml(text: string): string {
  return text
    .replace(/(?![\t\n])[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd")
    .replace(/[<>&"]/g, (char) => `&#${char.charCodeAt(0)};`);
}
