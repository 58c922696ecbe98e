// One attempt of the activity that runs a command.
//
// Temporal may run an activity many times, even concurrently, and the command must run only once. So every attempt
// computes the same execution id. It starts the command if the guest does not know that id, and otherwise takes over
// the execution from the earlier attempt. Either way it stores the output (output.ts) and reports the ending.
//
// The guest keeps the execution until the workflow has the result in its history, and schedules a release (release.ts).
import type { Child, ExecutionRecord, SpawnOptions, VM, VMError } from "@guestwire/client";
import { ApplicationFailure, type Context } from "@temporalio/activity";
import { type Attempt, checkInstance, executionOf, withGuest } from "./attempt.ts";
import { DEFAULT_TIMEOUT_MS, MAX_RESULT_BYTES, type PinnedGuest, type RunOptions, type RunResult } from "./calls.ts";
import { type Reading, rolledBackError, storeOutput, takeOver } from "./output.ts";
import { ignoring, release } from "./release.ts";
import { secretsNamed } from "./settings.ts";
import type { Tail } from "./tail.ts";

/** How long a cancelled attempt may take to ask Temporal whether its workflow is over, and then to stop the command. */
const DESCRIBE_WORKFLOW_MS = 10_000;
const CLEANUP_MS = 60_000;

export async function run(
  attempt: Attempt,
  guest: PinnedGuest,
  options: RunOptions,
  abandonAfterMs: number,
): Promise<RunResult> {
  const { context, settings } = attempt;
  const execution = executionOf(context, guest, context.info.activityId);
  const { id } = execution;
  const { stdin, secrets = [], resultBytes = MAX_RESULT_BYTES, ...program } = options;

  const start = async (vm: VM): Promise<Reading> => {
    // An earlier attempt saw this execution, so the guest must have gone back to a snapshot without changing its
    // instance id.
    if (attempt.progress) throw rolledBackError(id);
    const request = {
      timeoutMs: DEFAULT_TIMEOUT_MS,
      afterExit: "kill",
      ...program,
      env: { ...program.env, ...secretsNamed(settings, secrets) },
      id,
      instanceId: guest.instanceId,
      abandonAfterMs,
      stdin: stdin !== undefined,
      ack: "manual",
    };
    return { child: await vm.spawn(request as SpawnOptions), cursor: 0 };
  };

  try {
    return await withGuest(settings, guest.guest, context.cancellationSignal, async (vm) => {
      checkInstance(vm, guest);
      const record = await vm.executions.get(id).catch(ignoring("NOT_FOUND"));
      const reading = await (record ? takeOver(vm, record, resultBytes) : start(vm));
      if (stdin !== undefined) sendRestOfInput(reading.child, stdin);
      const tail = await storeOutput(attempt, vm, execution, reading, resultBytes);
      return resultOrThrow(reading.child.record, tail);
    });
  } catch (error) {
    // The workflow also schedules a release, but not if it is terminated, or ends without waiting for this call.
    if (await isUnwanted(context)) {
      await release(attempt, guest, execution, false, AbortSignal.timeout(CLEANUP_MS)).catch((error) =>
        context.log.debug("guestwire leaves a command to its release, or to the guest", { error }),
      );
    }
    throw error;
  }
}

/**
 * Sends the part of the input that the guest does not have yet. Errors are ignored: the program need not read its
 * input, and any other failure also fails the output stream.
 */
function sendRestOfInput(child: Child, stdin: string): void {
  const writer = child.stdin.getWriter();
  writer.write(Buffer.from(stdin).subarray(child.record.input?.offset)).catch(() => {});
  writer.close().catch(() => {});
}

/**
 * Whether the workflow no longer wants the command. The SDK also cancels an attempt when its worker shuts down, or when
 * the activity is paused or times out, and the command must outlive those.
 */
async function isUnwanted(context: Context): Promise<boolean> {
  const { cancellationDetails: reasons, info } = context;
  if (reasons?.cancelRequested) return true;
  if (!reasons?.notFound || !info.workflowExecution) return false;
  // Temporal says "not found" both to an attempt that has been replaced, and to one whose workflow is over.
  try {
    const { client } = context;
    const workflow = client.workflow.getHandle(info.workflowExecution.workflowId, info.workflowExecution.runId);
    const { closeTime } = await client.withAbortSignal(AbortSignal.timeout(DESCRIBE_WORKFLOW_MS), () =>
      workflow.describe(),
    );
    return closeTime !== undefined;
  } catch (error) {
    if ((error as Error).name === "WorkflowNotFoundError") return true;
    context.log.warn("guestwire could not learn whether the workflow is over, so its command runs on", { error });
    return false;
  }
}

function resultOrThrow({ id, status, cause, exit, failure }: ExecutionRecord, tail: Tail): RunResult {
  if (failure) {
    // An earlier attempt failed to start the program, and Temporal never received that attempt's failure.
    const { code, message, ...detail } = failure;
    throw ApplicationFailure.nonRetryable(message, code, detail);
  }
  const result = { executionId: id, exit, ...tail.shown() };
  if (status === "exited" && exit) return { ...result, exit, ok: exit.kind === "exited" && exit.code === 0 };
  const stopped = (code: VMError["code"], what: string): ApplicationFailure =>
    ApplicationFailure.nonRetryable(`${id} ${what}`, code, { executionId: id, result });
  if (cause === "abandoned")
    throw stopped("ABORTED", "was stopped, because no worker came for it within abandonAfterMs");
  if (cause === "expiry") throw stopped("TIMED_OUT", "was stopped at the agent's expiry");
  if (status === "timed_out")
    throw stopped("TIMED_OUT", "was stopped at its deadline: raise timeoutMs if it needs longer");
  if (status === "cancelled") throw stopped("ABORTED", `was stopped in the guest (cause: ${cause})`);
  throw stopped("INTERRUPTED", `has the status ${status}, and its ending is not known`);
}
