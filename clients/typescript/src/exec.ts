import {
  type Cut as CutMessage,
  DEFAULT_LIMITS,
  type ExecResponse,
  isActive,
  ProcessService,
} from "@guestwire/protocol";
import type { ExecOptions } from "./api/options.ts";
import type { Cut, ExecResult, ExecutionRecord, PartialResult } from "./api/records.ts";
import { count } from "./convert/numbers.ts";
import { errorOfNoExit, toRecord } from "./convert/records.ts";
import { execRequest } from "./convert/requests.ts";
import { brokenReply, VMError } from "./error.ts";
import { abortedBeforeStart, abortedStart, cancelStart, type Starts } from "./starts.ts";
import { onAbort, optional } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";

export async function exec(channel: Channel, starts: Starts, options: ExecOptions): Promise<ExecResult> {
  const request = execRequest(options);
  const { signal } = options;
  // The backend's word for its default is believed only up to the most that the protocol's own agent allows.
  const dataBytes =
    options.maxOutputBytes ?? Math.min(channel.limit("execOutputBytes"), DEFAULT_LIMITS.maxExecOutputBytes);
  const holdMs = (request.timeoutMs ?? channel.limit("execTimeoutMs")) + (request.killGraceMs ?? 0);

  return starts.run(options, async (start) => {
    if (signal?.aborted) throw abortedBeforeStart(signal);
    const { id, instanceId, retries } = start;
    const giveUp = signal && new AbortController();
    let cancelled: Promise<ExecutionRecord> | undefined;
    // The call stays open and brings the output so far. A reset would also count against the connection.
    const stopListening = onAbort(signal, () => {
      cancelled = optional(cancelStart(channel, start));
      cancelled.catch((error) => giveUp?.abort(error));
    });
    let result: PartialResult | undefined;
    try {
      const call = { signal: giveUp?.signal, holdMs, dataBytes, retries };
      const response = await channel.call(ProcessService.method.exec, { ...request, id, instanceId }, call);
      // From here on, an error must not say that nothing was started.
      retries.inDoubt = true;
      result = toResult(response);
      start.ended(result.record);
    } catch (error) {
      if (!cancelled) throw error;
    } finally {
      stopListening();
    }
    if (cancelled) throw abortedStart(signal as AbortSignal, await cancelled, result && { result });
    return judge(result as PartialResult, dataBytes);
  });
}

function toResult({ stdout, stderr, record: message, ...cuts }: ExecResponse): PartialResult {
  const record = toRecord(message);
  if (isActive(record.status)) throw brokenReply(`it answered Exec while the status was ${record.status}`);
  const truncated = record.truncated || cuts.stdoutCut !== undefined || cuts.stderrCut !== undefined;
  const received = stdout.length + stderr.length;
  if (record.status === "exited" && !truncated && received < record.outputBytes) {
    throw brokenReply(`it sent ${received} of ${record.outputBytes} bytes of output`);
  }
  const [stdoutCut, stderrCut] = [toCut(cuts.stdoutCut), toCut(cuts.stderrCut)];
  return { stdout, stderr, exit: record.exit, record, truncated, stdoutCut, stderrCut };
}

function toCut(cut: CutMessage | undefined): Cut | null {
  return cut ? { offset: count(cut.offset), bytes: count(cut.bytes) } : null;
}

function judge(result: PartialResult, maxOutputBytes: number): ExecResult {
  const { record, exit } = result;
  const detail = { executionId: record.id, started: "yes", result } as const;
  const name = JSON.stringify(record.command.slice(0, 200));
  if (record.status === "exited" && exit) return { ...result, exit };
  if (record.status === "timed_out") {
    const why = record.cause === "expiry" ? "the agent's expiry" : "its deadline; raise timeoutMs if it needs longer";
    throw new VMError("TIMED_OUT", `${name} was stopped at ${why}`, detail);
  }
  if (record.cause === "output_limit") {
    const remedy = 'raise maxOutputBytes, set onOverflow to "truncate", or use spawn';
    const message = `${name} was stopped because its output did not fit in ${maxOutputBytes} bytes: ${remedy}`;
    throw new VMError("QUOTA_EXCEEDED", message, { ...detail, maxOutputBytes });
  }
  if (record.status === "cancelled") {
    throw new VMError("ABORTED", `${name} was stopped (cause: ${record.cause ?? "cancel"})`, detail);
  }
  const error = errorOfNoExit(record);
  throw new VMError(error.code, error.message, { ...error.detail, result });
}
