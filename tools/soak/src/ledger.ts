/** What a job has learned of its program. One that was stopped early may not have reached its first line. */
export type Runs = "once" | "never" | "at most once";

export const LEDGER_FILE = "ledger";

/** The first line of every program. A short write to a file in append mode is never mixed with another. */
export function signLedger(job: number): string {
  return `echo ${job} >>${LEDGER_FILE}`;
}

/** Compares how often each program signed with what its job was told. */
export function auditLedger(ledger: string, told: ReadonlyMap<number, Runs>): string[] {
  const signed = new Map<number, number>();
  for (const job of ledger.split("\n").slice(0, -1).map(Number)) signed.set(job, (signed.get(job) ?? 0) + 1);
  return [...new Set([...told.keys(), ...signed.keys()])].flatMap((job) => {
    const [count, runs] = [signed.get(job) ?? 0, told.get(job) ?? "never"];
    const right = runs === "at most once" ? count <= 1 : count === (runs === "once" ? 1 : 0);
    return right ? [] : `job ${job} ran ${count} times, and had to run ${runs}`;
  });
}
