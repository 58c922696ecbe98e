// The three ways to start a program: Exec, Spawn, and a stream that begins with a start. They differ in who owns the
// execution, and in how long the call waits.
import { spawn as spawnChild } from "@guestwire/linux";
import { EXECUTION_ID_PATTERN } from "@guestwire/protocol";
import type { Call } from "../../call.ts";
import { CallRefusal, Fault, limitFacts } from "../../fault.ts";
import { type Engine, expired } from "../engine.ts";
import type { Execution } from "../execution.ts";
import type { CapturedOutput } from "../output/captured.ts";
import type { Caller } from "../ownership.ts";
import { plan } from "../start/plan.ts";
import { fingerprint, type StartRequest } from "../start/request.ts";

export interface ExecResult {
  execution: Execution;
  /**
   * The buffers stay unchanged until the call closes. Absent if the call has closed, or the record has no captured
   * output.
   */
  captured?: ReturnType<CapturedOutput["deliver"]> & { bytes: number };
}

/** Runs a program to its end. */
export async function exec(engine: Engine, request: StartRequest, call: Call): Promise<ExecResult> {
  const { execution } = engine.start(request);
  execution.trackOwnerCall(call);
  await execution.until(() => !execution.active, call);
  execution.throwFailure();
  if (call.closed) return { execution };
  const { output, record } = execution;
  // The result has been evicted or, after a restart of the whole agent, only the record has survived.
  if (output.kind === "captured" ? output.expired : output.end > 0 && record.status !== "interrupted")
    throw expired(record.id);
  if (output.kind !== "captured") return { execution };
  const { stdout, stderr } = output.deliver(call);
  execution.confirmEndingOnArrival(call);
  execution.changed();
  if (output.outOfBudget && output.overflowed) {
    const { limit } = engine.budget;
    const message = `the command was stopped, because memory_budget_bytes (${limit}) had no room for its output: read or release other executions, or stream the output`;
    throw new Fault("QUOTA_EXCEEDED", message, limitFacts("memoryBudgetBytes", limit));
  }
  return { execution, captured: { stdout, stderr, bytes: output.end } };
}

/** Starts a program, and waits until it runs. */
export async function spawn(engine: Engine, request: StartRequest, ownerKey: string, call: Call): Promise<Execution> {
  const { execution } = engine.start(request);
  if (ownerKey !== "" && !execution.ownership.forgotten) execution.authorize({ key: ownerKey, epoch: 1 }, call);
  await execution.untilStarted(call);
  return execution;
}

/** Starts a program for a stream that begins at `cursor`. If `caller` is undefined, the stream is an observer. */
export function startForStream(
  engine: Engine,
  request: StartRequest,
  ownerKey: string,
  cursor: number,
): { execution: Execution; caller: Caller | undefined } {
  const { registry } = engine;
  if (cursor > 0 && !registry.get(request.id) && registry.usedIds.get(request.id) === undefined) {
    const message = `cursor ${cursor} is in an execution that the agent has not seen: it restarted, or the guest was restored`;
    throw new Fault("INTERRUPTED", message, { field: "cursor", started: "unknown" });
  }
  const { execution } = engine.start(request);
  const { ownership } = execution;
  const caller = { key: ownerKey, epoch: 1 };
  // The stream only observes if the record came from the journal, or if the execution is detached and the caller has no
  // key.
  if (ownership.forgotten || (ownerKey === "" && !ownership.owned)) return { execution, caller: undefined };
  ownership.check(caller);
  return { execution, caller };
}

/**
 * Goes through the steps of a start without running anything, so that their code is loaded before the first real start.
 */
export function warmUpStart({ defaults }: Engine, request: StartRequest): void {
  const marker = fingerprint(request);
  const planned = plan({ request, defaults, marker, scriptPath: undefined }, undefined);
  // An empty path names no file, so the child fails and exits without running anything.
  spawnChild({ ...planned, paths: [""], cwd: "/", stdio: [undefined, undefined, undefined] }, () => {});
}

/** Adds to an error which execution it is about, and whether that execution's program has started. */
export function withExecutionFacts({ registry }: Engine, id: string, isStart: boolean, error: unknown): unknown {
  if (!(error instanceof Fault) || error instanceof CallRefusal) return error;
  const neverRan = isStart && registry.usedIds.get(id) === undefined;
  const started = registry.get(id)?.started ?? (neverRan ? "no" : "unknown");
  return error.with({ executionId: EXECUTION_ID_PATTERN.test(id) ? id : undefined, started });
}
