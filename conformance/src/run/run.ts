import { setMaxListeners } from "node:events";
import { ConnectError } from "@connectrpc/connect";
import { type Adapter, SetupError } from "../backend/adapter.ts";
import { BackendError, Unsupported } from "../backend/backend.ts";
import { type BackendOptions, openAdapter } from "../backend/open.ts";
import type { Case } from "../case.ts";
import { shellQuote } from "../shell-quote.ts";
import { Failure } from "./assertions.ts";
import { type Bench, explain, type Outcome, runCase } from "./one-case.ts";
import { type CaseResult, countVerdicts, isBad, type Report } from "./results.ts";
import { createScratch, forget, removeScratch, scratchName, shell, succeed } from "./scratch.ts";
import { matching, selectCases } from "./selection.ts";
import { briefly, inParallel, lifetime, within } from "./waiting.ts";

export interface RunOptions {
  backend: BackendOptions;
  /** Globs of the cases to run, and of those among them to leave out. Default: all. */
  select?: readonly string[];
  skip?: readonly string[];
  /** Globs of the cases that are expected to fail. */
  knownFailures?: readonly string[];
  /** Nobody else uses the backend, so cases may fill its limits. */
  exclusive?: boolean;
  /** Also runs the cases that last minutes. */
  slow?: boolean;
  /** Ends the run at the first case that makes it fail. The cases under way are cleaned up, and the rest "skipped". */
  bail?: boolean;
  /** Cases at a time. Default: 6. */
  jobs?: number;
  /** Multiplies every wait. Default: measured, from 1 to 20. */
  patience?: number;
  /** How long the backend may take to answer a set-up or a clean-up, before scaling by patience. Default: 30 s. */
  setupTimeoutMs?: number;
  /** The folder in the guest that holds the scratch folders. Default: /tmp. */
  scratch?: string;
  /** The command line that, with a case's name after it, runs that case. */
  rerun?: string;
  /** Ends the run early. The cases under way are cleaned up, and the rest are "broken". */
  signal?: AbortSignal;
  onStart?(run: Pick<Report, "subject" | "roundTripMs" | "patience">, total: number): void;
  onResult?(result: CaseResult): void;
}

/** What a command that does nothing takes on a quick machine. Patience is the multiple of it that is measured. */
const QUICK_ROUND_TRIP_MS = 6;
const MAX_PATIENCE = 20;
const BAILED: Outcome = { verdict: "skipped", reason: "--bail ended the run" };

/** Rejects only with a SetupError. `prepare` may check and rename what is judged, once the backend answers. */
export async function runCases(
  all: readonly Case[],
  options: RunOptions,
  prepare = async (adapter: Adapter): Promise<string> => adapter.name,
): Promise<Report> {
  const began = performance.now();
  const cases = selectCases(all, options);
  const names = all.map(({ name }) => name);
  const known = matching(options.knownFailures ?? [], names, "the known failure");
  const { scratch = "/tmp", setupTimeoutMs = 30_000 } = options;
  const life = lifetime();
  const interrupted = lifetime();
  const interrupt = (): void => interrupted.abort();
  if (options.signal?.aborted) interrupt();
  options.signal?.addEventListener("abort", interrupt);
  process.on("unhandledRejection", ignoreAbandonedCall).on("rejectionHandled", ignore);
  let adapter: Adapter | undefined;
  try {
    const firstMs = setupTimeoutMs * (options.patience ?? 1);
    const step = <T>(what: string, work: Promise<T>): Promise<T> =>
      within("an answer", work, firstMs, interrupted.signal).catch((error: unknown) => {
        throw error instanceof SetupError ? error : new SetupError(`cannot ${what}: ${explain(error)}`);
      });
    adapter = await step("reach the backend", openAdapter(options.backend, life.signal));
    const roundTripMs = await step(`run /bin/sh and write to ${scratch} there`, measure(adapter, scratch, firstMs));
    const subject = await step("begin", prepare(adapter));
    const measured = Math.min(Math.max(roundTripMs / QUICK_ROUND_TRIP_MS, 1), MAX_PATIENCE);
    const patience = options.patience ?? Math.round(measured * 10) / 10;
    options.onStart?.({ subject, roundTripMs, patience }, cases.length);
    const bench = { adapter, scratch, patience, choreMs: setupTimeoutMs * patience, signal: interrupted.signal };
    const results = await runAll(cases, bench, known, options);
    const summary = { ok: !results.some(isBad), counts: countVerdicts(results), results };
    return { subject, roundTripMs, patience, durationMs: Math.round(performance.now() - began), ...summary };
  } finally {
    life.abort();
    await adapter?.close();
    options.signal?.removeEventListener("abort", interrupt);
    await new Promise(setImmediate);
    process.off("unhandledRejection", ignoreAbandonedCall).off("rejectionHandled", ignore);
  }
}

async function runAll(cases: Case[], bench: Bench, known: Set<string>, options: RunOptions): Promise<CaseResult[]> {
  const results = new Map<Case, CaseResult>();
  let gone: string | undefined;
  const bailed = lifetime();
  const signal = AbortSignal.any([bench.signal, bailed.signal]);
  setMaxListeners(0, signal);
  const attempt = async (subject: Case): Promise<Outcome> => {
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
  const run = async (subject: Case): Promise<void> => {
    const began = performance.now();
    const { name, rules } = subject;
    const outcome = await attempt(subject);
    const result: CaseResult = { name, rules, ...outcome, durationMs: Math.round(performance.now() - began) };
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
  const together = cases.filter(({ exclusive }) => !exclusive);
  await inParallel(together, options.jobs ?? 6, run);
  await inParallel(alone, 1, run);
  return cases.map((subject) => results.get(subject) as CaseResult);
}

/** Proves that cases can be set up, and returns the median time of a command that does nothing. */
function measure(adapter: Adapter, scratch: string, limitMs: number): Promise<number> {
  return briefly("an answer", limitMs, async (signal) => {
    const session = await adapter.open(signal);
    const dir = scratchName(scratch);
    await createScratch(session.backend, dir);
    const times: number[] = [];
    for (let round = 0; round < 7; round++) {
      const began = performance.now();
      await session.backend.exec(shell(":"));
      times.push(performance.now() - began);
    }
    await removeScratch(session, dir, []);
    return Math.round((times.sort((a, b) => a - b)[3] as number) * 10) / 10;
  });
}

/** Why the backend cannot run a command any more, if it cannot. */
function findFault({ adapter, choreMs }: Bench): Promise<string | undefined> {
  const probe = briefly("an answer", choreMs, async (signal) => {
    const session = await adapter.open(signal);
    await succeed(session.backend, "a command that does nothing", shell(":"));
    await forget(session, session.protocol?.ids ?? []);
  });
  return probe.then(() => undefined, explain);
}

/** A case that fails while it has other calls under way leaves them with nobody to await them. */
function ignoreAbandonedCall(reason: unknown): void {
  const expected = [BackendError, ConnectError, Failure, Unsupported].some((kind) => reason instanceof kind);
  if (!expected && (reason as Error | undefined)?.name !== "AbortError") throw reason;
}

function ignore(): void {}
