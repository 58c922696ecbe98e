// The page imports this file too.

export const OUTCOMES = ["running", "failed", "succeeded", "cancelled"] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** Every ending but exit code 0 and a cancel is a failure: another code, a signal, a timeout, a refusal or a loss. */
export function outcomeOf(record: { status: string; exitCode: number | null; finishedAt: string | null }): Outcome {
  if (record.finishedAt === null) return "running";
  if (record.status === "cancelled") return "cancelled";
  return record.status === "exited" && record.exitCode === 0 ? "succeeded" : "failed";
}
