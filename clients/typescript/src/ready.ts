// Waits until a program listens on a port or has printed a line. The backend does the checking, and this file repeats
// its long-polling call until the deadline.
import type { MessageInitShape } from "@bufbuild/protobuf";
import { ProcessService, type WaitUntilReadyRequestSchema } from "@guestwire/protocol";
import type { WaitForOutputOptions } from "./api/options.ts";
import type { GuestPort } from "./api/ports.ts";
import type { ExecutionRecord } from "./api/records.ts";
import { count, duration, whole64 } from "./convert/numbers.ts";
import { errorOfNoExit, toRecord } from "./convert/records.ts";
import { brokenReply, invalid, VMError } from "./error.ts";
import { POLL_PAUSE_MS } from "./executions.ts";
import { DEFAULT_READY_TIMEOUT_MS, holdMsUntil } from "./long-poll.ts";
import { describeEndpoint, endpointRequest } from "./ports/endpoint.ts";
import { describeExit, partialResult, quoteTail, titleOfRecord } from "./results.ts";
import type { HandleContext } from "./stream/handle-context.ts";
import { sleep } from "./waiting.ts";
import type { Channel } from "./wire/channel.ts";

export interface ReadyCondition {
  request: MessageInitShape<typeof WaitUntilReadyRequestSchema>["sign"];
  /** The condition in words, for error messages, as in "listened on port 80". */
  description: string;
}

export function listening(channel: Channel, port: GuestPort): ReadyCondition {
  const to = endpointRequest(channel, port);
  const description = `listened on ${describeEndpoint(port)}`;
  if ("port" in to) return { request: { case: "port", value: to.port }, description };
  if ("address" in to) return { request: { case: "address", value: to.address }, description };
  return { request: { case: "socketPath", value: to.socketPath }, description };
}

export function printing(wanted: string | RegExp): ReadyCondition {
  if (typeof wanted === "string")
    return { request: { case: "text", value: wanted }, description: `printed ${JSON.stringify(wanted)}` };
  return { request: { case: "pattern", value: toRe2(wanted) }, description: `printed a line that matches ${wanted}` };
}

/** Waits for the condition. If it is about output, resolves with the line that matched. */
export async function waitUntilReady(
  { channel, caller }: HandleContext,
  condition: ReadyCondition,
  options: WaitForOutputOptions = {},
): Promise<string> {
  const { id, instanceId } = caller;
  const { signal } = options;
  const timeoutMs = duration("timeoutMs", options.timeoutMs) ?? DEFAULT_READY_TIMEOUT_MS;
  const deadline = performance.now() + timeoutMs;
  let unsearchedBytes = 0;
  for (let cursor = whole64("cursor", options.cursor) ?? 0n; ; ) {
    const begun = performance.now();
    const waitMs = Math.min(holdMsUntil(deadline), channel.limit("maxWaitMs"));
    const request = { id, instanceId, sign: condition.request, cursor, waitMs };
    const answer = await channel.call(ProcessService.method.waitUntilReady, request, { signal, holdMs: waitMs });
    const record = toRecord(answer.record);
    if (record.id !== id) throw brokenReply(`it answered about another execution than ${id}`);
    if (answer.ready) return answer.line;
    cursor = answer.cursor;
    unsearchedBytes += count(answer.unsearchedBytes);
    const now = performance.now();
    if (answer.ended || now >= deadline) {
      const problem = answer.ended
        ? `${describeEnding(record)} before it ${condition.description}`
        : `had not ${condition.description} after ${timeoutMs} ms${isHeldBack(channel, record) ? ", and waits for its output to be read" : ""}`;
      const unsearched = unsearchedBytes > 0 ? ` (${unsearchedBytes} bytes of its output were no longer kept)` : "";
      throw notReady(answer.ended ? "INVALID_STATE" : "TIMED_OUT", problem + unsearched, record, answer.lastOutput);
    }
    if (now - begun < POLL_PAUSE_MS) await sleep(Math.min(POLL_PAUSE_MS, deadline - now), signal);
  }
}

function notReady(code: VMError["code"], problem: string, record: ExecutionRecord, stdout: Uint8Array): VMError {
  const missingBytes = record.outputBytes - stdout.length;
  const stdoutCut = missingBytes > 0 ? { offset: 0, bytes: missingBytes } : null;
  const streams = { stdout, stderr: new Uint8Array(), stdoutCut, stderrCut: null };
  const result = partialResult({ ...streams, exit: record.exit, record, truncated: stdoutCut !== null });
  const tail = quoteTail(stdout);
  const message = `${titleOfRecord(record)} ${problem}${tail && `; its last output: ${tail}`}`;
  return new VMError(code, message, { executionId: record.id, started: record.pid === null ? "no" : "yes", result });
}

function describeEnding(record: ExecutionRecord): string {
  const { exit, cause } = record;
  if (!exit) return `ended (${errorOfNoExit(record).message})`;
  return cause ? `${describeExit(exit)} (cause: ${cause})` : describeExit(exit);
}

function isHeldBack(channel: Channel, { attached, outputBytes, acknowledged }: ExecutionRecord): boolean {
  return attached && outputBytes - acknowledged >= channel.limit("windowBytes");
}

/** Converts a RegExp to RE2's syntax. The backend refuses the features that RE2 lacks, such as lookahead. */
function toRe2({ source, flags }: RegExp): string {
  const unknown = /[^dgimsu]/.exec(flags)?.[0];
  if (unknown) throw invalid("pattern", `has the flag ${unknown}, which RE2 lacks: use only i, m, s and u`);
  const tokens = /\\u(d[89ab]..)\\u(d[c-f]..)|\\u([0-9a-f]{4})|\\u\{([0-9a-f]+)\}|\\./gis;
  const body = source.replace(tokens, (token, high?: string, low?: string, unit?: string, point?: string) => {
    if (!token.startsWith("\\u")) return token;
    const pair = high && low && String.fromCharCode(Number.parseInt(high, 16), Number.parseInt(low, 16));
    const hex = pair ? pair.codePointAt(0)?.toString(16) : (unit ?? point);
    return hex ? `\\x{${hex}}` : token;
  });
  const kept = flags.replace(/[^ims]/g, "");
  return kept ? `(?${kept})${body}` : body;
}
