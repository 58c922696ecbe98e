// Moves an execution's output from the guest to the sink, from wherever an earlier attempt left it.
import { type Child, type ExecutionRecord, type VM, VMError } from "@guestwire/client";
import type { Attempt } from "./attempt.ts";
import { batches } from "./batches.ts";
import { type SinkExecution, SinkWriter } from "./sink.ts";
import { Tail } from "./tail.ts";

export interface Reading {
  child: Child;
  /** Where its stream begins. */
  cursor: number;
}

/**
 * Becomes the owner under a new key, so that an attempt which is still alive can acknowledge nothing more. It reads again
 * from `lookBackBytes` before the acknowledged output.
 */
export async function takeOver(vm: VM, record: ExecutionRecord, lookBackBytes: number): Promise<Reading> {
  const { id, instanceId, acknowledged } = record;
  const cursor = Math.max(acknowledged - lookBackBytes, 0);
  return { child: await vm.attach(id, { instanceId, cursor, takeover: true, ack: "manual" }), cursor };
}

/**
 * Reads to the end, and gives the last `resultBytes`. The guest is told only of bytes that the sink has, and never of the
 * last `resultBytes`. The ending is never confirmed from here, since this attempt's result may yet be lost.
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
    throw wentBack(child.id);
  const checkStored = (upTo: number): void => {
    if (writer && upTo > writer.cursor) throw lostOutput(child.id, upTo - writer.cursor);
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
  if (!writer && tail.missingBytes > 0) throw lostOutput(child.id, tail.missingBytes);
  await writer?.end();
  return tail;
}

export function wentBack(executionId: string): VMError {
  const message = `the guest has forgotten what an earlier attempt saw of ${executionId}: was it restored from a snapshot?`;
  return new VMError("INTERRUPTED", message, { executionId, started: "yes" });
}

function lostOutput(executionId: string, missingBytes: number): VMError {
  const causes = "no worker came within abandonAfterMs, or this worker's sink lacks what another worker stored";
  const message = `${missingBytes} bytes of the output of ${executionId} cannot be read again: ${causes}`;
  return new VMError("EXPIRED", message, { executionId, started: "yes", missingBytes });
}
