// Prints the share of planted faults that a suite catches, and by which cases. It takes no hint from `caughtBy`.
//
//   npm run faults -w conformance -- [--cli FILE] [--jobs N] [--patience FACTOR] [--slow] [TEXT...]
//
// --cli names another build's guestwire.cjs. A TEXT chooses the faults that have it in their name or in their list's.
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import type { CaseResult } from "../../src/index.ts";
import type { Fault } from "../fault.ts";
import { faultLists } from "../index.ts";
import { withBackend } from "./plant.ts";
import { runToEnd, runToFirstFailure, type Suite } from "./trial.ts";

interface Outcome {
  caughtBy?: string;
  /** The cases that went wrong beside others, and did not fail when they ran alone. They do not count. */
  unconfirmed: string[];
}

const { values: options, positionals: texts } = parseArgs({
  allowPositionals: true,
  options: {
    cli: { type: "string", default: resolve(import.meta.dirname, "../../../dist/guestwire.cjs") },
    jobs: { type: "string", default: "4" },
    patience: { type: "string" },
    slow: { type: "boolean", default: false },
  },
});
const jobs = Number(options.jobs);
if (!Number.isInteger(jobs) || jobs < 1) throw new Error("--jobs must be a whole number, 1 or more");
const suite: Suite = {
  cli: resolve(process.env.INIT_CWD ?? ".", options.cli),
  flags: [...(options.patience ? ["--patience", options.patience] : []), ...(options.slow ? ["--slow"] : [])],
};
const chosen = Object.entries(faultLists).flatMap(([list, faults]) =>
  faults.filter(({ name }) => texts.length === 0 || texts.some((text) => list.includes(text) || name.includes(text))),
);
if (chosen.length === 0) throw new Error(`no fault or list has any of these in its name: ${texts.join(", ")}`);

const soundCases = await withBackend(undefined, findPassingCases);
console.log(`${soundCases.length} cases pass with no fault, and only those count.`);
let caught = 0;
const waiting = chosen.values();
await Promise.all(
  Array.from({ length: jobs }, async () => {
    for (const fault of waiting) {
      const { caughtBy, unconfirmed } = await withBackend(fault, (binary) => hunt(fault, binary));
      if (caughtBy) caught++;
      const note = unconfirmed.length > 0 ? `  (not when alone: ${unconfirmed.join(", ")})` : "";
      console.log(`${caughtBy ?? "MISSED"}  ${fault.rule}  a backend that ${fault.name}${note}`);
    }
  }),
);
console.log(`Caught ${caught} of ${chosen.length} (${Math.round((100 * caught) / chosen.length)}%).`);

/**
 * Finds the cases that pass on the unmodified backend. A case that fails is tried again alone, since the machine may be
 * busy.
 */
async function findPassingCases(binary: string): Promise<CaseResult[]> {
  const passing: CaseResult[] = [];
  for (const first of (await runToEnd(suite, binary)).results) {
    const wentWrong = first.verdict === "failed" || first.verdict === "broken";
    const [result] = wentWrong ? (await runToEnd(suite, binary, [first.name])).results : [first];
    if (result?.verdict === "passed") passing.push(result);
    else if (wentWrong) console.log(`${first.name} does not pass with no fault: ${result?.reason}`);
  }
  return passing;
}

/** Runs the cases of the fault's rule first, which saves time, and then all of them. */
async function hunt({ rule }: Fault, binary: string): Promise<Outcome> {
  const unconfirmed: string[] = [];
  for (const cases of [soundCases.filter(({ rules }) => rules.includes(rule)), soundCases]) {
    let left = cases.map(({ name }) => name).filter((name) => !unconfirmed.includes(name));
    while (left.length > 0) {
      const { judged, stoppedAt } = await runToFirstFailure(suite, binary, left);
      if (!stoppedAt) break;
      const alone = await runToFirstFailure(suite, binary, [stoppedAt.name]);
      if (alone.stoppedAt?.failed) return { caughtBy: stoppedAt.name, unconfirmed };
      unconfirmed.push(stoppedAt.name);
      left = left.filter((name) => !judged.includes(name));
    }
  }
  return { unconfirmed };
}
