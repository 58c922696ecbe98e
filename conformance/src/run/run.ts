// One run of the suite, from start to report. The steps are: select the cases, open the adapter for the tool under
// test, time a trivial command to choose the patience (the factor by which every wait is stretched), run the cases
// (all-cases.ts), and work out which profile the results show.
import { ConnectError } from "@connectrpc/connect";
import { VERSION } from "@guestwire/protocol";
import { type Adapter, SetupError } from "../backend/adapter.ts";
import { BackendError, Unsupported } from "../backend/backend.ts";
import { openAdapter } from "../backend/open.ts";
import type { Case } from "../case.ts";
import { assessProfile } from "../profiles/assess.ts";
import { findProfile } from "../profiles/profiles.ts";
import { loadRules } from "../rules.ts";
import { runAll } from "./all-cases.ts";
import { Failure } from "./assertions.ts";
import { explain } from "./one-case.ts";
import type { RunOptions } from "./options.ts";
import { countVerdicts, isBad, type Report } from "./results.ts";
import { safeText } from "./safe-text.ts";
import { createScratch, removeScratch, scratchName, shell } from "./scratch.ts";
import { matching, selectCases } from "./selection.ts";
import { lifetime, within, withTimeout } from "./waiting.ts";

export type { RunOptions };

/**
 * The round trip of a trivial command on a fast machine. The default patience is the measured round trip divided by
 * this.
 */
const QUICK_ROUND_TRIP_MS = 6;
const MAX_PATIENCE = 20;
const MAX_SUBJECT_CHARS = 200;

/**
 * Runs the selected cases, and rejects only with a SetupError. `prepare` is called once the backend answers: it may
 * make further checks, and returns the name of the report's subject. If `options.suite` is given, the report says which
 * profile was reached, and a profile requires every applicable case of that suite.
 */
export async function runCases(
  all: readonly Case[],
  options: RunOptions & { suite?: readonly Case[] },
  prepare = async (adapter: Adapter): Promise<string> => adapter.name,
): Promise<Report> {
  const began = performance.now();
  const cases = selectCases(all, options);
  const names = all.map(({ name }) => name);
  const known = matching(options.knownFailures ?? [], names, "the known failure");
  const { scratch = "/tmp", setupTimeoutMs = 30_000, suite, trace = false } = options;
  const wanted = options.profile === undefined ? undefined : findProfile(options.profile);
  if (wanted && !suite) throw new SetupError("a profile is for a backend, and not for a client");
  const token = "token" in options.backend ? options.backend.token : undefined;
  const startedAt = new Date().toISOString();
  const rules = await loadRules();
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
        throw error instanceof SetupError
          ? error
          : new SetupError(`cannot ${what}: ${safeText(explain(error), token)}`);
      });
    adapter = await step("reach the backend", openAdapter(options.backend, scratch, life.signal));
    const roundTripMs = await step(`run /bin/sh and write to ${scratch} there`, measure(adapter, scratch, firstMs));
    const subject = safeText(await step("begin", prepare(adapter)), token, MAX_SUBJECT_CHARS);
    const measured = Math.min(Math.max(roundTripMs / QUICK_ROUND_TRIP_MS, 1), MAX_PATIENCE);
    const patience = options.patience ?? Math.round(measured * 10) / 10;
    options.onStart?.({ subject, roundTripMs, patience }, cases.length);
    const environment = {
      adapter,
      scratch,
      patience,
      trace,
      housekeepingMs: setupTimeoutMs * patience,
      signal: interrupted.signal,
    };
    const results = await runAll({ cases, known, rules, token }, environment, options);
    const profile = suite && assessProfile({ adapter, suite, selected: cases, results, options }, wanted);
    return {
      ...{ subject, startedAt, suiteVersion: VERSION, roundTripMs, patience },
      durationMs: Math.round(performance.now() - began),
      ok: !results.some(isBad) && !profile?.wanted?.obstacles.length,
      ...(profile && { profile }),
      counts: countVerdicts(results),
      sections: Object.fromEntries(rules.sections),
      results,
    };
  } finally {
    life.abort();
    await adapter?.close();
    options.signal?.removeEventListener("abort", interrupt);
    await new Promise(setImmediate);
    process.off("unhandledRejection", ignoreAbandonedCall).off("rejectionHandled", ignore);
  }
}

/** Proves that cases can be set up, and returns the median time of a command that does nothing. */
function measure(adapter: Adapter, scratch: string, limitMs: number): Promise<number> {
  return withTimeout("an answer", limitMs, async (signal) => {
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

/** A case that fails with other calls in flight never awaits those calls, so their rejections are expected. */
function ignoreAbandonedCall(reason: unknown): void {
  const expected = [BackendError, ConnectError, Failure, Unsupported].some((kind) => reason instanceof kind);
  if (!expected && (reason as Error | undefined)?.name !== "AbortError") throw reason;
}

function ignore(): void {}
