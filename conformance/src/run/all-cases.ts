// Runs the selected cases in turn, and makes their results.
import { setMaxListeners } from "node:events";
import type { Adapter } from "../backend/adapter.ts";
import type { Case } from "../case.ts";
import type { Rules } from "../rules.ts";
import { shellQuote } from "../shell-quote.ts";
import { exemption } from "./exemption.ts";
import { type Bench, explain, type Outcome, runCase } from "./one-case.ts";
import type { RunOptions } from "./options.ts";
import { type CaseResult, isBad } from "./results.ts";
import { safeText } from "./safe-text.ts";
import { chore, forget, shell } from "./scratch.ts";
import { briefly, inParallel, lifetime } from "./waiting.ts";

const MAX_JOBS = 6;
const MAX_IDLE_JOBS = 8;
/** The least `max_running` of any profile, all of which one case may use. */
const EXECUTIONS_OF_A_CASE = 16;
const BAILED: Outcome = { verdict: "skipped", reason: "--bail ended the run" };
/** Of the runs of a repeated case, the first with the earliest of these verdicts is reported. */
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
  bench: Bench,
  options: RunOptions,
): Promise<CaseResult[]> {
  const results = new Map<Case, CaseResult>();
  const bailed = lifetime();
  const signal = AbortSignal.any([bench.signal, bailed.signal]);
  setMaxListeners(0, signal);
  let gone: string | undefined;

  const attempt = async (subject: Case): Promise<Outcome> => {
    const exempt = exemption(subject, bench.adapter);
    if (exempt) return { verdict: "unsupported", reason: exempt };
    if (subject.exclusive && !options.exclusive) return { verdict: "skipped", reason: "needs --exclusive" };
    if (subject.slow && !options.slow) return { verdict: "skipped", reason: "needs --slow" };
    if (bailed.signal.aborted) return BAILED;
    if (bench.signal.aborted) return { verdict: "broken", reason: "not run: the run was interrupted" };
    if (gone) return { verdict: "broken", reason: `not run: the backend no longer answers (${gone})` };
    const outcome = await runCase(subject, { ...bench, signal });
    if (bailed.signal.aborted && outcome.verdict === "broken") return BAILED;
    if (outcome.verdict === "failed" || outcome.verdict === "broken") gone ??= await findFault(bench);
    return outcome;
  };

  // One after another, since a case need not bear a second copy of itself.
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

  /** The cases that failed for lack of room beside others, with their reasons. They are judged alone. */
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
  const jobs = options.jobs ?? jobsFor(bench.adapter);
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

/** Every string of an outcome but its verdict may hold text from the backend. */
function withSafeText<T extends Outcome>(outcome: T, token: string | undefined): T {
  const clean = (key: string, value: unknown): unknown =>
    typeof value === "string" && key !== "verdict" ? safeText(value, token) : value;
  return JSON.parse(JSON.stringify(outcome, clean));
}

/** Why the backend cannot run a command any more, if it cannot. */
function findFault({ adapter, choreMs }: Bench): Promise<string | undefined> {
  const probe = briefly("an answer", choreMs, async (signal) => {
    const session = await adapter.open(signal);
    await chore(session.backend, "a command that does nothing", shell(":"));
    await forget(session, session.protocol?.ids ?? []);
  });
  return probe.then(() => undefined, explain);
}
