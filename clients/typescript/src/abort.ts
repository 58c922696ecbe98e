import type { ExecutionRecord } from "./api/records.ts";
import { VMError, type VMErrorDetail } from "./error.ts";
import { ExecutionCalls } from "./executions.ts";
import type { Start } from "./starts.ts";
import { onAbort } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";

export interface AbortableStart<T> {
  /**
   * Sends the start. `giveUp` fires only if the answer is not worth waiting for: nothing was sent, or Cancel failed.
   */
  send(giveUp: AbortSignal | undefined): Promise<T>;
  /** Extracts error details, such as the output so far, from an answer that arrived after the signal fired. */
  detailOf(answer: T): VMErrorDetail;
}

/**
 * Sends a start that the caller's signal can stop.
 *
 * When the signal fires, this sends Cancel, which also blocks a start that has not reached the agent yet. The start
 * call itself is left open, because its answer carries the output so far, and because resetting calls counts against
 * the connection.
 */
export async function sendAbortable<T>(
  channel: Channel,
  start: Start,
  signal: AbortSignal | undefined,
  { send, detailOf }: AbortableStart<T>,
): Promise<T> {
  if (!signal) return send(undefined);
  const stopped = (message: string, detail: VMErrorDetail): VMError =>
    new VMError("ABORTED", message, { ...detail, executionId: start.id }, { cause: signal.reason });
  const unstarted = (): VMError => stopped("the signal fired before anything was started", { started: "no" });
  if (signal.aborted) throw unstarted();

  const giveUp = new AbortController();
  let cancelled: Promise<ExecutionRecord> | undefined;
  const stopListening = onAbort(signal, () => {
    if (start.retries.unsent) return giveUp.abort(unstarted());
    cancelled = new ExecutionCalls(channel, start.instanceId).cancel(start.id);
    cancelled.catch((error) => giveUp.abort(error));
  });
  let detail: VMErrorDetail | undefined;
  try {
    const answer = await send(giveUp.signal);
    if (!cancelled) return answer;
    detail = detailOf(answer);
  } catch (error) {
    if (!cancelled) throw error;
  } finally {
    stopListening();
  }
  const record = await cancelled;
  start.ended(record);
  if (!detail) start.confirm();
  const left = record.survivors.length > 0 ? `; ${record.survivors.length} of its processes outlived SIGKILL` : "";
  const started = record.pid === null && !record.exit ? "no" : "yes";
  throw stopped(`${start.id} was stopped by its signal${left}`, { ...detail, started });
}
