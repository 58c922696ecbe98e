import { type Cut as CutMessage, DEFAULT_LIMITS, type ExecResponse, ProcessService } from "@guestwire/protocol";
import { sendAbortable } from "./abort.ts";
import type { ExecOptions } from "./api/options.ts";
import type { Cut, ExecResult, PartialResult } from "./api/records.ts";
import { count } from "./convert/numbers.ts";
import { isFinal, toRecord } from "./convert/records.ts";
import { execRequest } from "./convert/requests.ts";
import { brokenReply } from "./error.ts";
import { readResultInPages } from "./paged-result.ts";
import { type Expectation, partialResult, resultOrThrow, titleOf } from "./results.ts";
import type { Starts } from "./starts.ts";
import type { Channel } from "./wire/channel.ts";

export async function exec(channel: Channel, starts: Starts, options: ExecOptions): Promise<ExecResult> {
  const request = execRequest(options);
  const expectation = expectationOf(channel, options);
  // A backend that does not know `no_timeout` ignores it, so the request also has the longest timeout that is allowed.
  if (request.noTimeout) request.timeoutMs = channel.limit("maxTimeoutMs");
  request.willConfirm = channel.has("confirm");
  const holdMs = (options.timeoutMs ?? channel.limit("execTimeoutMs")) + (request.killGraceMs ?? 0);

  return starts.run(options, async (start) => {
    const { id, retries } = start;
    request.id = id;
    request.instanceId = start.instanceId;
    const send = async (signal: AbortSignal | undefined): Promise<PartialResult> => {
      const { maxOutputBytes } = expectation;
      const fetchInParts = () => readResultInPages(channel, start, maxOutputBytes, signal);
      const call = { signal, holdMs, dataBytes: maxOutputBytes, retries, fetchInParts };
      const result = toResult(await channel.call(ProcessService.method.exec, request, call));
      start.ended(result.record);
      channel.confirmations.add(id, result.stdout.length + result.stderr.length);
      return result;
    };
    const result = await sendAbortable(channel, start, options.signal, { send, detailOf: (result) => ({ result }) });
    return resultOrThrow(result, expectation);
  });
}

export function expectationOf(channel: Channel, options: ExecOptions): Expectation {
  // The backend is untrusted, so its default limit is capped at the largest that guestwire's own agent allows.
  const maxOutputBytes =
    options.maxOutputBytes ?? Math.min(channel.limit("execOutputBytes"), DEFAULT_LIMITS.maxExecOutputBytes);
  return { title: titleOf(options), maxOutputBytes, mayTruncate: options.onOverflow === "truncate" };
}

function toResult(answer: ExecResponse): PartialResult {
  const { stdout, stderr } = answer;
  const record = toRecord(answer.record);
  if (!isFinal(record)) throw brokenReply(`it answered Exec while the status was ${record.status}`);
  const received = stdout.length + stderr.length;
  // The record also says `truncated` if only an observer has missed some output. The byte count shows whether this
  // answer is whole.
  const whole = record.status === "exited" && received === record.outputBytes;
  const truncated = (record.truncated && !whole) || answer.stdoutCut !== undefined || answer.stderrCut !== undefined;
  if (record.status === "exited" && !truncated && received < record.outputBytes) {
    throw brokenReply(`it sent ${received} of ${record.outputBytes} bytes of output`);
  }
  const [stdoutCut, stderrCut] = [toCut(answer.stdoutCut), toCut(answer.stderrCut)];
  return partialResult({ stdout, stderr, exit: record.exit, record, truncated, stdoutCut, stderrCut });
}

function toCut(cut: CutMessage | undefined): Cut | null {
  return cut ? { offset: count(cut.offset), bytes: count(cut.bytes) } : null;
}
