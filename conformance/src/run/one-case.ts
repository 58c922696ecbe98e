import { type Adapter, lacking, SetupError } from "../backend/adapter.ts";
import { BackendError, Unsupported } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import type { Case } from "../case.ts";
import { Failure, ProtocolViolation, show } from "./assertions.ts";
import { createContext } from "./context.ts";
import type { CaseResult } from "./results.ts";
import { createScratch, removeScratch, scratchName } from "./scratch.ts";
import { briefly, lifetime, within } from "./waiting.ts";

const CASE_MS = 30_000;

export interface Bench {
  adapter: Adapter;
  scratch: string;
  patience: number;
  /** How long a set-up or a clean-up may take. */
  choreMs: number;
  /** Ends the case early. It is still cleaned up. */
  signal: AbortSignal;
}

export type Outcome = Pick<CaseResult, "verdict" | "reason" | "failure">;

/** Never rejects, and every wait in it has a bound. */
export async function runCase(subject: Case, bench: Bench): Promise<Outcome> {
  const { adapter, patience, choreMs } = bench;
  const missing = subject.needs?.find((need) => !adapter.offers.has(need));
  if (missing) return { verdict: "unsupported", reason: lacking(missing).message };
  if (adapter.revision !== undefined && adapter.revision < (subject.revision ?? 0)) {
    return { verdict: "unsupported", reason: `needs revision ${subject.revision}, and declares ${adapter.revision}` };
  }

  const life = lifetime();
  const dir = scratchName(bench.scratch);
  const deferred: (() => unknown)[] = [];
  const defer = (cleanUp: () => unknown): void => {
    if (life.signal.aborted) void cleanUp();
    else deferred.push(cleanUp);
  };
  let ids = new Set<string>();
  let outcome: Outcome;
  try {
    const setUp = async () => {
      const session = await adapter.open(life.signal);
      ids = session.protocol?.ids ?? ids;
      await createScratch(session.backend, dir);
      return createContext({ session, offers: adapter.offers, dir, patience, signal: life.signal, defer });
    };
    const context = await within("the set-up", setUp(), choreMs, bench.signal);
    const limitMs = (subject.timeoutMs ?? CASE_MS) * patience;
    const run = async (): Promise<void> => subject.run(context);
    outcome = await within("the case's end", run(), limitMs, bench.signal).then(() => ({ verdict: "passed" }), judge);
  } catch (error) {
    outcome = { verdict: "broken", reason: `its set-up failed: ${explain(error)}` };
  }
  if (bench.signal.aborted && outcome.verdict !== "passed")
    outcome = { verdict: "broken", reason: "it was interrupted" };

  const faults: unknown[] = [];
  const note = (error: unknown): void => void faults.push(error);
  for (let cleanUp = deferred.pop(); cleanUp; cleanUp = deferred.pop()) {
    await within("a clean-up", Promise.resolve().then(cleanUp), choreMs).catch(note);
  }
  life.abort();
  // On a new connection, as the case may have broken its own.
  await briefly("the clean-up", choreMs, async (signal) => removeScratch(await adapter.open(signal), dir, ids)).catch(
    note,
  );
  if (faults.length === 0 || outcome.verdict === "failed" || outcome.verdict === "broken") return outcome;
  const broken = faults.find((fault) => fault instanceof ProtocolViolation);
  if (broken) return judge(broken);
  return { verdict: "broken", reason: `its clean-up failed: ${explain(faults[0])}` };
}

function judge(error: unknown): Outcome {
  if (error instanceof Unsupported) return { verdict: "unsupported", reason: error.message };
  if (error instanceof SetupError) return { verdict: "broken", reason: error.message };
  const { what, wanted, actual, message } =
    error instanceof Failure ? error : new Failure("a step of the case", "no error", explain(error));
  return { verdict: "failed", reason: message, failure: { what, wanted, actual } };
}

/** One line about any error. */
export function explain(thrown: unknown): string {
  const error = fromRpcError(thrown);
  if (error instanceof BackendError) return `${error.code ?? error.rpcStatus ?? "the error"} ${show(error.message)}`;
  return error instanceof Error ? error.message : show(error);
}
