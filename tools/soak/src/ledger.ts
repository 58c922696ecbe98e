// The ledger is a file in the workspace that shows which programs really ran, whatever the agent says. Each start gets
// a unique signature, and the program's first command appends that signature to the file.

/** How often a program must have run. A program that was stopped early may not have reached its first command. */
export type Runs = "once" | "never" | "at most once";

export const LEDGER_FILE = "ledger";

/** The first command of every program. A short write to a file in append mode is never mixed with another. */
export function signLedger(signature: string): string {
  return `echo ${signature} >>${LEDGER_FILE}`;
}

/** Compares how often each signature is in the ledger with how often its program had to run. */
export function auditLedger(
  ledger: string,
  expected: ReadonlyMap<string, Runs>,
): { programsRun: number; problems: string[] } {
  const signed = new Map<string, number>();
  for (const signature of ledger.split("\n").slice(0, -1)) signed.set(signature, (signed.get(signature) ?? 0) + 1);
  const problems = [...new Set([...expected.keys(), ...signed.keys()])].flatMap((signature) => {
    const [count, runs] = [signed.get(signature) ?? 0, expected.get(signature) ?? "never"];
    const right = runs === "at most once" ? count <= 1 : count === (runs === "once" ? 1 : 0);
    return right ? [] : `start ${signature} ran ${count} times, and had to run ${runs}`;
  });
  return { programsRun: signed.size, problems };
}
