// The last step of every command. It makes the guest forget everything about the command except that its id was used.
import { type ErrorCode, VMError } from "@guestwire/client";
import { type Attempt, withGuest } from "./attempt.ts";
import type { PinnedGuest } from "./calls.ts";
import { storeOutput, takeOver } from "./output.ts";
import type { SinkExecution } from "./sink.ts";

const GONE: ErrorCode[] = ["NOT_FOUND", "EXPIRED", "INTERRUPTED"];

/**
 * Releases the execution. Unless its result is `recorded`, this first stops its tree and stores its remaining output.
 */
export function release(
  attempt: Attempt,
  guest: PinnedGuest,
  execution: SinkExecution,
  recorded: boolean,
  signal: AbortSignal,
): Promise<void> {
  return withGuest(attempt.settings, guest.guest, signal, async (vm) => {
    // The cancel also bars a start that is still in flight, and stops a program that a restored snapshot has brought
    // back.
    const record = recorded ? undefined : await vm.executions.cancel(execution.id).catch(ignoring(...GONE));
    const hasSink = attempt.settings.output !== "discard";
    if (record && record.outputBytes > 0 && hasSink && vm.info.instanceId === guest.instanceId) {
      await takeOver(vm, record, 0)
        .then((reading) => storeOutput(attempt, vm, execution, reading, 0))
        .catch(ignoring(...GONE));
    }
    // INVALID_STATE means that children are still running under `afterExit: "leave"`. The record stays until they end.
    await vm.executions.release(execution.id).catch(ignoring(...GONE, "INVALID_STATE"));
  });
}

export function ignoring(...codes: ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof VMError && codes.includes(error.code))) throw error;
  };
}
