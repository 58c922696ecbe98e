import type { Evidence } from "../journal/journal.ts";
import type { Standing } from "../profiles/standing.ts";

export const VERDICTS = [
  "passed",
  "failed",
  "unsupported",
  "skipped",
  "known-failure",
  "unexpected-pass",
  "broken",
] as const;

/**
 * "skipped" needs `--exclusive` or `--slow`, or came after `--bail`.
 * "broken" could not be judged: the set-up failed, or the backend was gone.
 */
export type Verdict = (typeof VERDICTS)[number];

export interface CaseResult {
  name: string;
  rules: string[];
  verdict: Verdict;
  durationMs: number;
  /** One line on why it did not pass. */
  reason?: string;
  failure?: { what: string; wanted: string; actual: string };
  /** The call that a failure concerns. */
  evidence?: Evidence;
  /** For a failure, the specification's text of each of `rules`, as Markdown. */
  ruleTexts?: Record<string, string>;
  /** It is unsupported for a reason in the guest or the set-up, though its rules may bind the backend. */
  unchecked?: true;
  /** Why it failed beside other cases, for lack of room in the backend. The verdict is that of a second run, alone. */
  crowdedOut?: string;
  /** The case's folder in the guest, if the clean-up failed. It may still exist, and processes may still work in it. */
  leftBehind?: string;
  /** With `repeat`: how often it ran to a verdict, and how often it failed. The rest is about the first failure. */
  runs?: { total: number; failed: number };
  /** With `trace`: a line for each call and message. */
  trace?: string[];
  /** The command that runs this case alone. */
  rerun?: string;
}

export interface Report {
  /** What was judged. */
  subject: string;
  /** For a page that strangers read: `subject` without a command line, and the host's paths and addresses to leave out. */
  publication?: { subject: string; hidden: string[] };
  /** As ISO 8601, in UTC. */
  startedAt: string;
  suiteVersion: string;
  /** The median time of a command that does nothing. */
  roundTripMs: number;
  /** What every wait was multiplied by. */
  patience: number;
  durationMs: number;
  /** Nothing failed, passed unexpectedly or was broken, and the profile that was asked for is reached. */
  ok: boolean;
  /** Absent when a client is judged. */
  profile?: Standing;
  counts: Record<Verdict, number>;
  /** The titles of the specification's sections, by their numbers. */
  sections: Record<string, string>;
  /** In the suite's order. */
  results: CaseResult[];
}

export function isBad({ verdict }: CaseResult): boolean {
  return verdict === "failed" || verdict === "unexpected-pass" || verdict === "broken";
}

export function countVerdicts(results: CaseResult[]): Record<Verdict, number> {
  const counts = VERDICTS.map((verdict) => [verdict, results.filter((result) => result.verdict === verdict).length]);
  return Object.fromEntries(counts);
}
