import type { Case } from "./case.ts";
import { cases } from "./cases/index.ts";
import { clientCases, runClientCases } from "./client/index.ts";
import { publicationOf } from "./report/publication.ts";
import type { Report } from "./run/results.ts";
import { type RunOptions, runCases } from "./run/run.ts";
import { selectCases } from "./run/selection.ts";

export { SetupError } from "./backend/adapter.ts";
export type { Wire } from "./backend/connection.ts";
export type { BackendOptions } from "./backend/open.ts";
export type { Case, Context } from "./case.ts";
export { formatHtml } from "./report/html.ts";
export { formatJunit } from "./report/junit.ts";
export { formatScorecard } from "./report/scorecard.ts";
export { formatProgress, formatStart, formatSummary } from "./report/text.ts";
export { killCommand } from "./run/kill-command.ts";
export type { CaseResult, Report, Verdict } from "./run/results.ts";
export { parseKnownFailures } from "./run/selection.ts";
export { shellQuote } from "./shell-quote.ts";

export interface ConformanceOptions extends RunOptions {
  /** A shell line that starts a driver. With it, the client behind that driver is judged, and not the backend. */
  client?: string;
  /** The cases for a backend. Default: the whole suite. */
  cases?: readonly Case[];
  /** The cases that a backend must pass to reach a profile. Only the runner's own tests change it. */
  suite?: readonly Case[];
}

export type ListedCase = Required<Pick<Case, "name" | "rules" | "needs" | "exclusive" | "slow">>;

/** A failed case is in the report: this rejects only when the run cannot begin. */
export async function runConformance(options: ConformanceOptions): Promise<Report> {
  const { client, suite = cases } = options;
  const report = await (client === undefined
    ? runCases(options.cases ?? suite, { ...options, suite })
    : runClientCases(client, options));
  return { ...report, publication: publicationOf(report.subject, options) };
}

export function listCases(options: Pick<ConformanceOptions, "client" | "select" | "skip"> = {}): ListedCase[] {
  const all: readonly Omit<Case, "run">[] = options.client === undefined ? cases : clientCases;
  return selectCases(all, options).map(({ name, rules, needs = [], exclusive = false, slow = false }) => ({
    name,
    rules,
    needs,
    exclusive,
    slow,
  }));
}
