// The three ways to start a program, and whose execution each makes it.
import { spawn as spawnChild } from "@guestwire/linux";
import { EXECUTION_ID_PATTERN } from "@guestwire/protocol";
import type { Call } from "../../call.ts";
import { Fault, limitFacts } from "../../fault.ts";
import { type Engine, expired } from "../engine.ts";
import type { Execution } from "../execution.ts";
import type { CapturedOutput } from "../output/captured.ts";
import type { Caller } from "../ownership.ts";
import { plan } from "../start/plan.ts";
import { fingerprint, type StartRequest } from "../start/request.ts";

export interface ExecResult {
  execution: Execution;
  /** Its buffers stay as they are until the call closes. There is none for a program that left no output to keep. */
  captured?: ReturnType<CapturedOutput["deliver"]> & { bytes: number };
}

/** Runs a program to its end. */
export async function exec(engine: Engine, request: StartRequest, call: Call): Promise<ExecResult> {
  const { execution } = engine.start(request);
  execution.attend(call);
  await execution.until(() => !execution.active, call);
  execution.throwFailure();
  if (call.closed) return { execution };
  const { output, record } = execution;
  // After a restart the record is known and the output is not.
  if (output.kind === "captured" ? output.expired : output.end > 0 && record.status !== "interrupted")
    throw expired(record.id);
  if (output.kind !== "captured") return { execution };
  const { stdout, stderr } = output.deliver(call);
  execution.sendsEnding(call);
  execution.changed();
  if (output.starved && output.overflowed) {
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

/** Starts a program for a stream that begins at `cursor`. The stream is an observer's if no caller is returned. */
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
  // A record from before a restart has no owner to be, and neither has a detached one for a caller with no key.
  if (ownership.forgotten || (ownerKey === "" && !ownership.owned)) return { execution, caller: undefined };
  ownership.check(caller);
  return { execution, caller };
}

/** Takes the steps of a start that have no effect, so that what they need has been loaded when a real one comes. */
export function warmUpStart({ defaults }: Engine, request: StartRequest): void {
  const marker = fingerprint(request);
  const planned = plan({ request, defaults, marker, scriptPath: undefined }, undefined);
  // No file has the empty path, so the child ends before it has run anything.
  spawnChild({ ...planned, paths: [""], cwd: "/", stdio: [undefined, undefined, undefined] }, () => {});
}

/** Says in an error which execution it is about, and whether that has started. */
export function withExecutionFacts({ registry }: Engine, id: string, isStart: boolean, error: unknown): unknown {
  if (!(error instanceof Fault)) return error;
  const neverRan = isStart && registry.usedIds.get(id) === undefined;
  const started = registry.get(id)?.started ?? (neverRan ? "no" : "unknown");
  return error.with({ executionId: EXECUTION_ID_PATTERN.test(id) ? id : undefined, started });
}
