// The wording about one case that all report formats share.
import { type CaseResult, type Report, VERDICTS } from "../run/results.ts";

/** The facts of a case that went wrong, each with its label. */
export function factsOf({ failure, evidence, leftBehind }: CaseResult): [label: string, text: string][] {
  const left = leftBehind && `the clean-up failed, so ${leftBehind} and the processes working there may remain`;
  const facts = { wanted: failure?.wanted, actual: failure?.actual, ...evidence, left };
  return Object.entries(facts).filter((fact): fact is [string, string] => fact[1] !== undefined);
}

/** The verdict as text: "failed", for example, or "failed 2 of 50" for a repeated case. */
export function verdictOf({ verdict, runs }: CaseResult): string {
  if (!runs) return verdict;
  if (verdict === "failed") return `failed ${runs.failed} of ${runs.total}`;
  if (verdict === "passed") return `passed ${runs.total} of ${runs.total}`;
  return `${verdict} (failed ${runs.failed} of ${runs.total})`;
}

/** A rule's text without the targets of its links, which lead nowhere outside the specification. */
export function withoutLinks(markdown: string): string {
  return markdown.replace(/\[([^\]]+)\]\([^)\s]+\)/g, "$1");
}

export function formatCounts({ counts }: Pick<Report, "counts">): string {
  return VERDICTS.filter((verdict) => verdict === "passed" || counts[verdict] > 0)
    .map((verdict) => `${counts[verdict]} ${verdict}`)
    .join(", ");
}
