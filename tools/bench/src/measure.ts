import type { Testbed } from "./testbed.ts";
import { percentile } from "./timing.ts";
import type { Contender, Round, Target, Workload } from "./workload.ts";

const ROUNDS = 5;

export interface Figure {
  contender: string;
  median: number;
  rounds: number[];
}

export interface Verdict extends Target {
  measured: number;
  met: boolean;
}

export interface Result extends Pick<Workload, "name" | "unit" | "charted"> {
  title: string;
  figures: Figure[];
  verdicts: Verdict[];
}

export function contendersOf(workload: Workload, place: "host" | "guest"): [string, Contender][] {
  return Object.entries({ ...workload.contenders, ...(place === "host" ? workload.onHost : workload.inGuest) });
}

/**
 * Measures a workload. The contenders' rounds are interleaved, and the order rotates, so that noise on the machine
 * favours none.
 */
export async function measure(workload: Workload, testbed: Testbed): Promise<Result> {
  const entrants: { contender: string; round: Round; rounds: number[] }[] = [];
  try {
    for (const [contender, prepare] of contendersOf(workload, testbed.options.place)) {
      const round = await prepare(testbed);
      await round();
      entrants.push({ contender, round, rounds: [] });
    }
    for (let turn = 0; turn < (testbed.options.quick ? 3 : (workload.rounds ?? ROUNDS)); turn++) {
      const first = turn % entrants.length;
      for (const { round, rounds } of [...entrants.slice(first), ...entrants.slice(0, first)]) {
        rounds.push(await round());
      }
    }
  } finally {
    await testbed.endWorkload();
  }
  const figures = entrants.map(({ contender, rounds }) => ({ contender, median: percentile(rounds, 50), rounds }));
  const { name, title, unit, charted, targets = [] } = workload;
  const verdicts = targets.flatMap((target) => judge(target, figures));
  return { name, title: typeof title === "string" ? title : title(testbed), unit, charted, figures, verdicts };
}

function judge(target: Target, figures: Figure[]): Verdict[] {
  const [ours, theirs] = [target.of, target.against].map((name) => figures.find((each) => each.contender === name));
  if (!ours || (!theirs && target.against !== undefined)) return [];
  const measured = theirs ? compare(ours, theirs, target.by) : ours.median;
  const met = measured <= (target.atMost ?? Infinity) && measured >= (target.atLeast ?? -Infinity);
  return [{ ...target, measured, met }];
}

function compare(ours: Figure, theirs: Figure, by: Target["by"]): number {
  switch (by) {
    case undefined:
      return ours.median / theirs.median;
    case "difference":
      return ours.median - theirs.median;
    case "round":
      return percentile(
        ours.rounds.map((figure, round) => figure / (theirs.rounds[round] as number)),
        50,
      );
  }
}
