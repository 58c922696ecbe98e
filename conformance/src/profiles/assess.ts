// Works out which profile a run has shown a backend to reach. A backend reaches a profile if its Info declares the
// profile's capabilities and limits, and no case that applies to the backend failed or was left out of the run.
import type { Adapter } from "../backend/adapter.ts";
import type { Case } from "../case.ts";
import { exemption } from "../run/exemption.ts";
import type { CaseResult, Goal, ProfileResult, Verdict } from "../run/results.ts";
import { PROFILES, type Profile, shortcomings } from "./profiles.ts";

const NAMES_SHOWN = 3;

interface Run {
  adapter: Adapter;
  /** The whole suite, and those of its cases that were selected. */
  suite: readonly Case[];
  selected: readonly Case[];
  results: CaseResult[];
  options: { exclusive?: boolean; slow?: boolean };
}

export function assessProfile(run: Run, wanted: Profile | undefined): ProfileResult {
  const { info } = run.adapter;
  const undeclared = (profile: Profile): string[] =>
    info ? shortcomings(profile, info) : ["It does not speak the guestwire protocol."];
  // A backend must follow every rule that applies to it, so one failed or missing case rules out all profiles.
  const caseObstacles = info ? findCaseObstacles(run) : [];
  const goal = (profile: Profile): Goal => ({
    name: profile.name,
    obstacles: [...undeclared(profile), ...caseObstacles],
  });
  const declared = PROFILES.findLast((profile) => undeclared(profile).length === 0);
  const reached = caseObstacles.length === 0 ? declared : undefined;
  const next = PROFILES[reached ? PROFILES.indexOf(reached) + 1 : 0];
  return {
    reached: reached?.name ?? null,
    declared: declared?.name ?? null,
    ...(next && { next: goal(next) }),
    ...(wanted && { wanted: goal(wanted) }),
    caveats: info ? findCaveats(run) : [],
  };
}

function findCaseObstacles(run: Run): string[] {
  const { selected, results, options } = run;
  const due = applicableCases(run).filter(
    ({ exclusive, slow }) => (!exclusive || options.exclusive) && (!slow || options.slow),
  );
  const judged = (verdict: Verdict): CaseResult[] => results.filter((result) => result.verdict === verdict);
  return [
    ...sentence(judged("failed"), "failed"),
    ...sentence(judged("known-failure"), "failed, as was known"),
    ...sentence(judged("broken"), "could not be judged"),
    ...sentence(
      judged("skipped").filter(({ name }) => due.some((each) => each.name === name)),
      "did not run to the end",
    ),
    ...sentence(
      due.filter((subject) => !selected.includes(subject)),
      "did not run, for the selection was partial",
    ),
  ];
}

function findCaveats(run: Run): string[] {
  const { adapter, suite, results, options } = run;
  const declared = adapter.info?.protocolRevision ?? 0;
  const without = (flag: "exclusive" | "slow"): string[] =>
    options[flag]
      ? []
      : sentence(
          applicableCases(run).filter((subject) => subject[flag]),
          `did not run without --${flag}`,
        );
  const { protocol = "connect", encoding = "binary", http = "2" } = adapter.wire ?? {};
  const format = protocol === "frames" ? protocol : `${protocol} (${encoding}, HTTP/${http})`;
  const mandatory = protocol === "connect" && encoding === "binary" && http === "2";
  return [
    ...without("exclusive"),
    ...without("slow"),
    ...sentence(
      suite.filter((subject) => exemption(subject, adapter) && !exemption({ ...subject, revision: 0 }, adapter)),
      `did not run, for the backend declares only revision ${declared}`,
    ),
    ...sentence(
      results.filter(({ unchecked }) => unchecked),
      "could not be tried with this guest or set-up",
    ),
    ...sentence(
      results.filter(({ crowdedOut }) => crowdedOut),
      "met a full backend beside others, and ran again alone",
    ),
    ...(mandatory ? [] : [`Most calls were made in ${format}, and not in the mandatory wire format.`]),
  ];
}

function applicableCases({ suite, adapter }: Run): Case[] {
  return suite.filter((subject) => !exemption(subject, adapter));
}

function sentence(cases: { name: string }[], what: string): string[] {
  if (cases.length === 0) return [];
  const names = cases
    .slice(0, NAMES_SHOWN)
    .map(({ name }) => name)
    .join(", ");
  const more = cases.length > NAMES_SHOWN ? ` and ${cases.length - NAMES_SHOWN} more` : "";
  return [`${cases.length} ${cases.length === 1 ? "case" : "cases"} ${what}: ${names}${more}.`];
}
