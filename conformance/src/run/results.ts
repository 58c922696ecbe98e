export const VERDICTS = [
  "passed",
  "failed",
  "unsupported",
  "skipped",
  "known-failure",
  "unexpected-pass",
  "broken",
] as const;

/** "skipped" needs `--exclusive`. "broken" could not be judged: the set-up failed, or the backend was gone. */
export type Verdict = (typeof VERDICTS)[number];

export interface CaseResult {
  name: string;
  rules: string[];
  verdict: Verdict;
  durationMs: number;
  /** One line on why it did not pass. */
  reason?: string;
  failure?: { what: string; wanted: string; actual: string };
  /** The command that runs this case alone. */
  rerun?: string;
}

export interface Report {
  /** What was judged. */
  subject: string;
  /** The median time of a command that does nothing. */
  roundTripMs: number;
  /** What every wait was multiplied by. */
  patience: number;
  durationMs: number;
  /** Nothing failed, passed unexpectedly or was broken. */
  ok: boolean;
  counts: Record<Verdict, number>;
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
