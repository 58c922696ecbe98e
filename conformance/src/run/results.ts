// The results of a run. `--json` prints a Report as it is, so these field names are public.
import type { Evidence } from "../journal/journal.ts";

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
 * A case is "skipped" if it needs `--exclusive` or `--slow`, or if `--bail` ended the run first. It is "broken" if it
 * could not be judged, because its set-up or clean-up failed or the backend was gone.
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
  /** The case is unsupported only because of the guest or the set-up. Its rules may still apply to the backend. */
  unchecked?: true;
  /**
   * Set if the case first failed because parallel cases had filled the backend, and holds that failure's reason. The
   * verdict comes from a second run, alone.
   */
  crowdedOut?: string;
  /** The case's folder in the guest, if the clean-up failed. It may still exist, and processes may still work in it. */
  leftBehind?: string;
  /**
   * With `repeat`: how many runs passed or failed, and how many failed. The other fields describe the first failure.
   */
  runs?: { total: number; failed: number };
  /** With `trace`: a line for each call and message. */
  trace?: string[];
  /** The command that runs this case alone. */
  rerun?: string;
}

export interface Report {
  /** The name of the backend or client that was tested. */
  subject: string;
  /**
   * For a report that will be published: `subject` without its command line, and the host's paths and addresses, which
   * the report must hide.
   */
  publication?: { subject: string; hidden: string[] };
  /** As ISO 8601, in UTC. */
  startedAt: string;
  suiteVersion: string;
  /** The median time of a command that does nothing. */
  roundTripMs: number;
  /** The factor by which every wait was multiplied. */
  patience: number;
  durationMs: number;
  /** Nothing failed, passed unexpectedly or was broken, and the profile that was asked for is reached. */
  ok: boolean;
  /** Absent when a client is judged. */
  profile?: ProfileResult;
  counts: Record<Verdict, number>;
  /** The titles of the specification's sections, by their numbers. */
  sections: Record<string, string>;
  /** In the suite's order. */
  results: CaseResult[];
}

/** Which profile a run has shown the backend to reach. */
export interface ProfileResult {
  /** The highest profile that the run has shown. Null if it has shown none. */
  reached: string | null;
  /** The highest profile whose capabilities and limits Info declares, whatever the cases found. */
  declared: string | null;
  /** The profile after `reached`. */
  next?: Goal;
  /** The profile that `--profile` asked for. */
  wanted?: Goal;
  /** What the run did not check, in sentences. */
  caveats: string[];
}

export interface Goal {
  name: string;
  /** What keeps the backend from this profile, in sentences. Empty if the profile is reached. */
  obstacles: string[];
}

/** Begins the reason of a case that never started, because the run was interrupted or the backend was gone. */
export const NOT_RUN = "not run";

export function wasNotRun({ reason }: CaseResult): boolean {
  return reason?.startsWith(NOT_RUN) ?? false;
}

export function isBad({ verdict }: CaseResult): boolean {
  return verdict === "failed" || verdict === "unexpected-pass" || verdict === "broken";
}

export function countVerdicts(results: CaseResult[]): Record<Verdict, number> {
  const counts = VERDICTS.map((verdict) => [verdict, results.filter((result) => result.verdict === verdict).length]);
  return Object.fromEntries(counts);
}
