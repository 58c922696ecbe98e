import { type CaseResult, isBad, type Report, VERDICTS } from "../run/results.ts";

const VERDICT_WIDTH = Math.max(...VERDICTS.map((verdict) => verdict.length));

export function formatStart(run: Pick<Report, "subject" | "roundTripMs" | "patience">, total: number): string {
  return `${run.subject}: ${total} cases, round trip ${run.roundTripMs} ms, patience ${run.patience}`;
}

/** One line, for the moment a case ends. */
export function formatProgress(result: CaseResult, done: number, total: number): string {
  const count = `${String(done).padStart(String(total).length)}/${total}`;
  const quiet = result.verdict === "unsupported" || result.verdict === "skipped";
  const note = quiet ? result.reason : `${result.durationMs} ms`;
  return `${count}  ${result.verdict.padEnd(VERDICT_WIDTH)}  ${result.name}  (${note})`;
}

export function formatDetail({ failure, reason, rules, rerun }: CaseResult): string {
  const lines = failure ? [failure.what, `wanted: ${failure.wanted}`, `actual: ${failure.actual}`] : [reason];
  if (rules.length > 0) lines.push(`rules:  ${rules.join(", ")}`);
  if (rerun) lines.push(`rerun:  ${rerun}`);
  return lines.join("\n");
}

/** Everything that went wrong, then the counts. */
export function formatSummary(report: Report): string {
  const bad = report.results.filter(isBad);
  const notRun = bad.filter(({ reason }) => reason?.startsWith("not run"));
  const details = bad
    .filter((result) => !notRun.includes(result))
    .map((result) => `${result.verdict}: ${result.name}\n${formatDetail(result).replace(/^/gm, "  ")}`);
  if (notRun[0]) details.push(`broken: ${notRun.length} cases were ${notRun[0].reason}`);
  const counts = VERDICTS.filter((verdict) => verdict === "passed" || report.counts[verdict] > 0)
    .map((verdict) => `${report.counts[verdict]} ${verdict}`)
    .join(", ");
  return [...details, `${counts} in ${(report.durationMs / 1000).toFixed(1)} s`].join("\n\n");
}
