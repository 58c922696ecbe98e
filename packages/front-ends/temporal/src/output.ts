// Moves an execution's output from the guest to the sink, from wherever an earlier attempt left it.
import { type Child, type ExecutionRecord, type VM, VMError } from "@guestwire/client";
import type { Attempt } from "./attempt.ts";
import { batches } from "./batches.ts";
import { type SinkExecution, SinkWriter } from "./sink.ts";
import { Tail } from "./tail.ts";

export interface Reading {
  /** An attempt's stream of an execution's output. */
  child: Child;
  /** The cursor at which the child's stream begins. */
  cursor: number;
}

/**
 * Becomes the execution's owner under a new key, so that an earlier attempt that is still alive can acknowledge nothing
 * more. Reading starts `lookBackBytes` before the end of the acknowledged output.
 */
export async function takeOver(vm: VM, record: ExecutionRecord, lookBackBytes: number): Promise<Reading> {
  const { id, instanceId, acknowledged } = record;
  const cursor = Math.max(acknowledged - lookBackBytes, 0);
  return { child: await vm.attach(id, { instanceId, cursor, takeover: true, ack: "manual" }), cursor };
}

/**
 * Copies the output to the sink until it ends, and returns its last `resultBytes`.
 *
 * Bytes are acknowledged to the guest only once the sink has them. The last `resultBytes` are never acknowledged, and
 * the ending is not confirmed, because this attempt's result may still be lost and the next attempt would need both.
 */
export async function storeOutput(
  attempt: Attempt,
  vm: VM,
  execution: SinkExecution,
  { child, cursor }: Reading,
  resultBytes: number,
): Promise<Tail> {
  const { output } = attempt.settings;
  const { instanceId } = child.record;
  const writer = output === "discard" ? undefined : await SinkWriter.open(output, execution);
  const seen = Math.max(writer?.cursor ?? 0, attempt.progress?.cursor ?? 0);
  if (seen > child.record.outputBytes && seen > (await vm.executions.get(child.id)).outputBytes)
    throw rolledBackError(child.id);
  const checkStored = (upTo: number): void => {
    if (writer && upTo > writer.cursor) throw lostOutputError(child.id, upTo - writer.cursor);
  };
  checkStored(cursor);
  attempt.progress = { instanceId, cursor: seen };

  const tail = new Tail(resultBytes, cursor);
  for await (const event of batches(child.events())) {
    if (event.stream === "gap") checkStored(event.cursor);
    else await writer?.write(event);
    tail.add(event);
    attempt.progress = { instanceId, cursor: Math.max(event.cursor, seen) };
    if (event.cursor > resultBytes) child.ack(event.cursor - resultBytes);
  }
  if (!writer && tail.missingBytes > 0) throw lostOutputError(child.id, tail.missingBytes);
  await writer?.end();
  return tail;
}

export function rolledBackError(executionId: string): VMError {
  const message = `the guest has forgotten what an earlier attempt saw of ${executionId}: was it restored from a snapshot?`;
  return new VMError("INTERRUPTED", message, { executionId, started: "yes" });
}

function lostOutputError(executionId: string, missingBytes: number): VMError {
  const causes = "no worker came within abandonAfterMs, or this worker's sink lacks what another worker stored";
  const message = `${missingBytes} bytes of the output of ${executionId} cannot be read again: ${causes}`;
  return new VMError("EXPIRED", message, { executionId, started: "yes", missingBytes });
}
