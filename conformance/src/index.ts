// The conformance suite's entry point. The suite checks a backend, or a client, against docs/specification.md.
//
// Where things are:
// - case.ts defines a case and the context `t` that it receives. Read it first.
// - cases/ holds the cases for a backend, and client/ the cases and the harness for a client.
// - run/ selects cases, runs each in a scratch folder of its own, and gives it a verdict.
// - backend/ has one adapter for each kind of tool that can be tested.
// - frames/ and relay/ let a case write frames by itself, and damage a connection.
// - journal/ records a case's calls, so that a failure can show them.
// - profiles/ decides which profile a backend has reached, and report/ formats the results.
// - broken/ holds faulty backends, which prove that the cases can fail.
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
  /**
   * A shell command that starts a driver. If it is given, the suite tests that driver's client instead of the backend.
   */
  client?: string;
  /** The cases for a backend. Default: the whole suite. */
  cases?: readonly Case[];
  /** The cases that a backend must pass to reach a profile. Only the runner's own tests change it. */
  suite?: readonly Case[];
}

export type ListedCase = Required<Pick<Case, "name" | "rules" | "needs" | "exclusive" | "slow">>;

/** Runs the suite. A failed case does not make it reject: it rejects only when the run cannot begin. */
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
