// Runs one case and gives it a verdict. The steps, each with a time limit, are:
// 1. Open a session and create the case's scratch folder. If this fails, the case is "broken".
// 2. Run the case. What it throws decides the verdict (see `judge`).
// 3. Run the clean-ups that the case deferred, newest first, and then abort its calls and connections.
// 4. Sweep: end the case's executions and processes, and remove its folder.
//
// A failed clean-up makes an otherwise good case "broken", or "failed" if the error is a protocol violation.
import { posix } from "node:path";
import { type Adapter, type Session, SetupError } from "../backend/adapter.ts";
import { BackendError, Unsupported, Untestable } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import type { Case } from "../case.ts";
import { Journal } from "../journal/journal.ts";
import { Failure, Overdue, ProtocolViolation, show } from "./assertions.ts";
import { createContext } from "./context.ts";
import type { CaseResult } from "./results.ts";
import { createScratch, removeScratch, scratchName } from "./scratch.ts";
import { lifetime, within, withTimeout } from "./waiting.ts";

const CASE_MS = 30_000;

/** What all the cases of a run share. */
export interface RunEnvironment {
  adapter: Adapter;
  scratch: string;
  patience: number;
  trace: boolean;
  /** How long a set-up or a clean-up may take. */
  housekeepingMs: number;
  /** Aborts the case early. The clean-up still runs. */
  signal: AbortSignal;
}

type Findings = "verdict" | "reason" | "failure" | "evidence" | "unchecked" | "leftBehind" | "trace";

export type Outcome = Pick<CaseResult, Findings> & {
  /** The case failed with an error that the load of other cases can cause even in a correct backend. */
  crowded?: boolean;
};

/** Never rejects, and always ends, because every wait has a time limit. */
export async function runCase(subject: Case, environment: RunEnvironment): Promise<Outcome> {
  const journal = new Journal(environment.trace);
  const outcome = await runAndCleanUp(subject, environment, journal);
  return { ...outcome, trace: journal.trace };
}

async function runAndCleanUp(subject: Case, environment: RunEnvironment, journal: Journal): Promise<Outcome> {
  const { adapter, patience, housekeepingMs } = environment;
  const seen = (): string => journal.lastSeen();
  const life = lifetime();
  const dir = scratchName(environment.scratch);
  const deferred: (() => unknown)[] = [];
  const defer = (cleanUp: () => unknown): void => {
    if (life.signal.aborted) void cleanUp();
    else deferred.push(cleanUp);
  };
  let session: Session | undefined;
  let outcome: Outcome;
  try {
    const setUp = async () => {
      session = await journal.auxiliary(() => adapter.open(life.signal, journal));
      const { backend } = session;
      await journal.auxiliary(() => createScratch(backend, dir));
      return createContext({ session, offers: adapter.offers, dir, patience, signal: life.signal, defer, journal });
    };
    const context = await within("the set-up", setUp(), housekeepingMs, environment.signal, seen);
    journal.note("the case begins");
    const limitMs = (subject.timeoutMs ?? CASE_MS) * patience;
    const run = async (): Promise<void> => subject.run(context);
    outcome = await within("the case's end", run(), limitMs, environment.signal, seen).then(
      () => ({ verdict: "passed" }),
      (error: unknown) => judge(error, journal),
    );
    // A call that a oneshot backend lacks makes the case unsupported, even if the case caught the error.
    const refusal = session?.protocol?.refusals[0];
    if (refusal) outcome = judge(refusal, journal);
  } catch (error) {
    outcome = { verdict: "broken", reason: `its set-up failed: ${explain(error)}`, evidence: journal.evidence(error) };
  }
  if (environment.signal.aborted && outcome.verdict !== "passed")
    outcome = { verdict: "broken", reason: "it was interrupted" };

  const faults: unknown[] = [];
  const note = (error: unknown): void => {
    // A deferred clean-up may use a feature that this tool lacks. That is harmless, because the sweep needs no feature.
    if (!(error instanceof Unsupported)) faults.push(error);
  };
  journal.note("the clean-up begins");
  for (let cleanUp = deferred.pop(); cleanUp; cleanUp = deferred.pop()) {
    await within("a clean-up", Promise.resolve().then(cleanUp), housekeepingMs, undefined, seen).catch(note);
  }
  life.abort();
  // The sweep uses a new connection, because the case may have broken its own.
  const sweep = async (signal: AbortSignal): Promise<void> =>
    removeScratch(await adapter.open(signal, journal), dir, session?.protocol?.ids ?? []);
  await withTimeout("the clean-up", housekeepingMs, sweep).catch((error: unknown) => {
    note(error);
    outcome.leftBehind = posix.dirname(dir);
  });
  const { leftBehind } = outcome;
  if (faults.length === 0 || outcome.verdict === "failed" || outcome.verdict === "broken") return outcome;
  const broken = faults.find((fault) => fault instanceof ProtocolViolation);
  if (broken) return { ...judge(broken, journal), evidence: undefined, leftBehind };
  return {
    verdict: "broken",
    reason: `its clean-up failed: ${explain(faults[0])}`,
    evidence: journal.evidence(faults[0]),
    leftBehind,
  };
}

function judge(error: unknown, journal: Journal): Outcome {
  if (error instanceof Untestable) return { verdict: "unsupported", reason: error.message, unchecked: true };
  if (error instanceof Unsupported) return { verdict: "unsupported", reason: error.message };
  if (error instanceof SetupError) return { verdict: "broken", reason: error.message };
  const { what, wanted, actual, message, about } =
    error instanceof Failure ? error : new Failure("a step of the case", "no error", explain(error), error);
  const evidence = journal.evidence(about, { preferOpen: error instanceof Overdue });
  return {
    verdict: "failed",
    reason: message,
    failure: { what, wanted, actual },
    evidence,
    crowded: isLackOfRoom(about),
  };
}

/** A backend that is full refuses starts, and drops finished records. */
function isLackOfRoom(thrown: unknown): boolean {
  const error = fromRpcError(thrown);
  return error instanceof BackendError && (error.code === "QUOTA_EXCEEDED" || error.code === "EXPIRED");
}

/** Describes any thrown value in one line. */
export function explain(thrown: unknown): string {
  const error = fromRpcError(thrown);
  if (error instanceof BackendError) return `${error.code ?? error.rpcStatus ?? "the error"} ${show(error.message)}`;
  return error instanceof Error ? error.message : show(error);
}
