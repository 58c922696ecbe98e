import type { Case } from "./case.ts";
import { cases } from "./cases/index.ts";
import type { Report } from "./run/results.ts";
import { type RunOptions, runCases } from "./run/run.ts";

export { SetupError } from "./backend/adapter.ts";
export type { Wire } from "./backend/connection.ts";
export type { BackendOptions } from "./backend/open.ts";
export type { Case, Context } from "./case.ts";
export { formatJunit } from "./report/junit.ts";
export { formatScorecard } from "./report/scorecard.ts";
export { formatProgress, formatStart, formatSummary } from "./report/text.ts";
export type { CaseResult, Report, Verdict } from "./run/results.ts";
export { parseKnownFailures, selectCases } from "./run/selection.ts";
export { shellQuote } from "./shell-quote.ts";

export interface ConformanceOptions extends RunOptions {
  /** Default: the whole suite. */
  cases?: readonly Case[];
}

/** Judges a backend. A failed case is in the report: this rejects only when the run cannot begin. */
export function runConformance(options: ConformanceOptions): Promise<Report> {
  return runCases(options.cases ?? cases, options);
}
