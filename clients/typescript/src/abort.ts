import type { ExecutionRecord } from "./api/records.ts";
import { VMError, type VMErrorDetail } from "./error.ts";
import { ExecutionCalls } from "./executions.ts";
import type { Start } from "./starts.ts";
import { onAbort } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";

export interface AbortableStart<T> {
  /** `giveUp` fires only where waiting for the answer has become useless. */
  send(giveUp: AbortSignal | undefined): Promise<T>;
  /** Told what was answered, if that came after the signal. */
  salvage(answer: T): VMErrorDetail;
}

/**
 * Sends a start that the caller's signal can stop. The signal is answered with Cancel, which also bars a start
 * that has yet to arrive. The call itself stays open: it brings the output so far, and a reset would count
 * against the connection.
 */
export async function sendAbortable<T>(
  channel: Channel,
  start: Start,
  signal: AbortSignal | undefined,
  { send, salvage }: AbortableStart<T>,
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
    detail = salvage(answer);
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
