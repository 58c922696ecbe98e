import { type CaseResult, isBad, type Report, VERDICTS, wasNotRun } from "../run/results.ts";
import { factsOf, formatCounts, verdictOf, withoutLinks } from "./detail.ts";
import { formatProfileResult } from "./profile.ts";

const VERDICT_WIDTH = Math.max(...VERDICTS.map((verdict) => verdict.length));

export function formatStart(run: Pick<Report, "subject" | "roundTripMs" | "patience">, total: number): string {
  return `${run.subject}: ${total} cases, round trip ${run.roundTripMs} ms, patience ${run.patience}`;
}

/** The line that is printed when a case ends, followed by the case's trace if it has one. */
export function formatProgress(result: CaseResult, done: number, total: number): string {
  const count = `${String(done).padStart(String(total).length)}/${total}`;
  const quiet = result.verdict === "unsupported" || result.verdict === "skipped";
  const note = quiet ? result.reason : `${result.durationMs} ms`;
  const line = `${count}  ${verdictOf(result).padEnd(VERDICT_WIDTH)}  ${result.name}  (${note})`;
  return [line, ...(result.trace ?? [])].join("\n");
}

export function formatDetail(result: CaseResult): string {
  const { failure, reason, rules, ruleTexts = {}, rerun } = result;
  const lines = [failure?.what ?? reason, ...factsOf(result).map(([label, text]) => `${label}: ${text}`)];
  if (rules.length > 0) lines.push(`rules:  ${rules.join(", ")}`);
  for (const [number, text] of Object.entries(ruleTexts))
    lines.push(`${number}  ${withoutLinks(text)}`.replace(/^/gm, "  | "));
  if (rerun) lines.push(`rerun:  ${rerun}`);
  return lines.join("\n");
}

/** Everything that went wrong, the profile, then the counts. */
export function formatSummary(report: Report): string {
  const bad = report.results.filter(isBad);
  const notRun = bad.filter(wasNotRun);
  const parts = bad
    .filter((result) => !notRun.includes(result))
    .map((result) => `${verdictOf(result)}: ${result.name}\n${formatDetail(result).replace(/^/gm, "  ")}`);
  if (notRun[0]) parts.push(`broken: ${notRun.length} cases were ${notRun[0].reason}`);
  if (report.profile) parts.push(formatProfileResult(report.profile));
  return [...parts, `${formatCounts(report)} in ${(report.durationMs / 1000).toFixed(1)} s`].join("\n\n");
}
