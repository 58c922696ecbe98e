// Schedules the selected cases and turns their outcomes into results.
//
// Ordinary cases run first, several at a time, while idle cases run in a separate pool. Then two groups run one at a
// time: the cases that failed only because parallel cases had filled the backend, and the exclusive cases. After each
// failure the runner checks that the backend still answers, and stops running cases if it does not.
import { setMaxListeners } from "node:events";
import type { Adapter } from "../backend/adapter.ts";
import type { Case } from "../case.ts";
import { PROFILES } from "../profiles/profiles.ts";
import type { Rules } from "../rules.ts";
import { shellQuote } from "../shell-quote.ts";
import { exemption } from "./exemption.ts";
import { explain, type Outcome, type RunEnvironment, runCase } from "./one-case.ts";
import type { RunOptions } from "./options.ts";
import { type CaseResult, isBad, NOT_RUN } from "./results.ts";
import { safeText } from "./safe-text.ts";
import { releaseExecutions, runHousekeeping, shell } from "./scratch.ts";
import { inParallel, lifetime, withTimeout } from "./waiting.ts";

const MAX_JOBS = 6;
const MAX_IDLE_JOBS = 8;
/** How many executions one case may run at once. It is the smallest `max_running` that any profile allows. */
const EXECUTIONS_OF_A_CASE = Math.min(...PROFILES.map(({ limits }) => limits.maxRunning ?? Infinity));
const BAILED: Outcome = { verdict: "skipped", reason: "--bail ended the run" };
/**
 * A repeated case reports the run whose verdict comes first in this list. Among equal verdicts, the earliest run wins.
 */
const PRECEDENCE = ["failed", "broken", "skipped", "passed", "unsupported"];

interface Plan {
  cases: Case[];
  /** The names of the cases that are expected to fail. */
  known: Set<string>;
  rules: Rules;
  token: string | undefined;
}

export async function runAll(
  { cases, known, rules, token }: Plan,
  environment: RunEnvironment,
  options: RunOptions,
): Promise<CaseResult[]> {
  const results = new Map<Case, CaseResult>();
  const bailed = lifetime();
  const signal = AbortSignal.any([environment.signal, bailed.signal]);
  setMaxListeners(0, signal);
  let gone: string | undefined;

  const attempt = async (subject: Case): Promise<Outcome> => {
    const exempt = exemption(subject, environment.adapter);
    if (exempt) return { verdict: "unsupported", reason: exempt };
    if (subject.exclusive && !options.exclusive) return { verdict: "skipped", reason: "needs --exclusive" };
    if (subject.slow && !options.slow) return { verdict: "skipped", reason: "needs --slow" };
    if (bailed.signal.aborted) return BAILED;
    if (environment.signal.aborted) return { verdict: "broken", reason: `${NOT_RUN}: the run was interrupted` };
    if (gone) return { verdict: "broken", reason: `${NOT_RUN}: the backend no longer answers (${gone})` };
    const outcome = await runCase(subject, { ...environment, signal });
    if (bailed.signal.aborted && outcome.verdict === "broken") return BAILED;
    if (outcome.verdict === "failed" || outcome.verdict === "broken") gone ??= await probeBackend(environment);
    return outcome;
  };

  // The repetitions run in sequence, because a case may not work in parallel with a copy of itself.
  const repeatedly = async (subject: Case, times: number): Promise<Outcome & Pick<CaseResult, "runs">> => {
    const runs = { total: 0, failed: 0 };
    let worst: Outcome | undefined;
    while (runs.total < times) {
      const outcome = await attempt(subject);
      if (!worst || PRECEDENCE.indexOf(outcome.verdict) < PRECEDENCE.indexOf(worst.verdict)) worst = outcome;
      if (outcome.verdict !== "passed" && outcome.verdict !== "failed") break;
      runs.total++;
      if (outcome.verdict === "failed") runs.failed++;
      if (runs.failed > 0 && options.bail) break;
    }
    return { ...(worst as Outcome), ...(times > 1 && runs.total > 0 && { runs }) };
  };

  /** The cases that failed because parallel cases had filled the backend, with the reasons. They run again alone. */
  const crowdedOut = new Map<Case, string | undefined>();
  const run = async (subject: Case, { shared = false } = {}): Promise<void> => {
    const began = performance.now();
    const { name } = subject;
    const { crowded, ...outcome } = withSafeText(await repeatedly(subject, options.repeat ?? 1), token);
    if (crowded && shared && !gone) {
      crowdedOut.set(subject, outcome.reason);
      return;
    }
    const result: CaseResult = {
      name,
      rules: subject.rules,
      ...outcome,
      durationMs: Math.round(performance.now() - began),
    };
    if (crowdedOut.has(subject)) result.crowdedOut = crowdedOut.get(subject);
    if (result.verdict === "failed") {
      const quoted = subject.rules.filter((rule) => rules.texts.has(rule));
      result.ruleTexts = Object.fromEntries(quoted.map((rule) => [rule, rules.texts.get(rule) as string]));
    }
    if (known.has(name) && result.verdict === "failed") result.verdict = "known-failure";
    if (known.has(name) && result.verdict === "passed") {
      Object.assign(result, { verdict: "unexpected-pass", reason: "it passes: take it off the known failures" });
    }
    if (options.rerun && isBad(result)) result.rerun = `${options.rerun} ${shellQuote(name)}`;
    if (options.bail && isBad(result)) bailed.abort();
    results.set(subject, result);
    options.onResult?.(result);
  };

  const alone = cases.filter(({ exclusive }) => exclusive);
  const jobs = options.jobs ?? jobsFor(environment.adapter);
  const beside = cases.filter(({ exclusive, idle }) => !exclusive && idle && jobs > 1);
  const together = cases.filter((subject) => !subject.exclusive && !beside.includes(subject));
  const share = (subject: Case): Promise<void> => run(subject, { shared: jobs > 1 && cases.length - alone.length > 1 });
  await Promise.all([inParallel(beside, MAX_IDLE_JOBS, share), inParallel(together, jobs, share)]);
  await inParallel([...crowdedOut.keys(), ...alone], 1, run);
  return cases.map((subject) => results.get(subject) as CaseResult);
}

/** Cases that run together must not fill the backend's `max_running` between them. */
function jobsFor({ info }: Adapter): number {
  const room = Math.floor((info?.limits?.maxRunning ?? Infinity) / EXECUTIONS_OF_A_CASE);
  return Math.min(Math.max(room, 1), MAX_JOBS);
}

/** Sanitises every string of an outcome except its verdict, because any of them may hold text from the backend. */
function withSafeText<T extends Outcome>(outcome: T, token: string | undefined): T {
  const clean = (key: string, value: unknown): unknown =>
    typeof value === "string" && key !== "verdict" ? safeText(value, token) : value;
  return JSON.parse(JSON.stringify(outcome, clean));
}

/** Runs a trivial command. Returns why that failed, or undefined if the backend still works. */
function probeBackend({ adapter, housekeepingMs }: RunEnvironment): Promise<string | undefined> {
  const probe = withTimeout("an answer", housekeepingMs, async (signal) => {
    const session = await adapter.open(signal);
    await runHousekeeping(session.backend, "a command that does nothing", shell(":"));
    await releaseExecutions(session, session.protocol?.ids ?? []);
  });
  return probe.then(() => undefined, explain);
}
