import { isFinal, type VM } from "@guestwire/client";
import * as z from "zod";
import { type Answer, startOf } from "../answer.ts";
import type { Call } from "../call.ts";
import type { Transcript } from "../output/transcript.ts";
import { badInput, hasCode, type Tools } from "../tools.ts";
import { type Commands, CURSOR, ID } from "./commands.ts";
import type { LogReader } from "./log.ts";
import { isDone, REPORT_OUTPUT, reportTranscript } from "./report.ts";

/**
 * Extra time for the agent, which may answer a little late while it waits to see whether an unfinished line continues.
 */
const LAST_ANSWER_MS = 700;

interface Outcome {
  ready: boolean;
  line?: string;
}

export function addWaitTool(tools: Tools, commands: Commands): void {
  const { maxOutputBytes, answerWithinMs } = tools.settings;
  tools.add(
    "env_wait",
    {
      title: "Wait for a command",
      description:
        "Waits until a command has ended, or with `port` until it listens, or with `pattern` until it has printed a matching line. " +
        "Returns its output from the cursor on, by its head and tail if that is long. " +
        `It answers after ${answerWithinMs / 1000} s at the latest: call it again to wait longer.`,
      effect: "reads",
      input: {
        name: tools.name,
        id: ID.optional().describe(
          "A command's id, or its command_name. Leave it out to wait for any server on `port`.",
        ),
        cursor: CURSOR,
        port: z.number().int().min(1).max(65_535).optional().describe("A TCP port in the guest."),
        pattern: z
          .string()
          .min(1)
          .optional()
          .describe("A regular expression, with no lookaround. It is tried on each line from the cursor on."),
        wait_sec: z.number().min(0).optional().describe("Default: as long as a call may take."),
      },
      output: {
        ready: z.boolean().describe("What was waited for has happened."),
        line: z.string().optional().describe("The line that matched."),
        ...z.object(REPORT_OUTPUT).partial().shape,
      },
    },
    async ({ name, id, cursor, port, pattern, wait_sec = Number.POSITIVE_INFINITY }, call) => {
      if (port !== undefined && pattern !== undefined) throw badInput("give port or pattern, not both");
      const condition = pattern === undefined ? port : compile(pattern);
      const vm = await tools.guests.get(name, call);
      const waitMs = Math.min(Math.ceil(wait_sec * 1000), call.msLeft);
      if (id === undefined) {
        if (port === undefined) throw badInput("give the id of a command, or a port");
        return waitForAnyServer(vm, port, waitMs, call);
      }
      const log = await commands.openLog(vm, id, cursor, call);
      const transcript = await commands.transcriptAt(vm, log, call);
      call.describeProgress = () => transcript.lastLine;
      const over = new AbortController();
      const look = (timeoutMs: number): Promise<Outcome> =>
        waitFor(vm, log.record.id, condition, { timeoutMs, cursor }, call);
      const waiting = look(Math.min(waitMs, call.msLeft)).finally(() => over.abort());
      const [outcome] = await Promise.all([waiting, follow(log, transcript, over.signal, call)]);
      // Search once more. A line that arrived just after the search gave up lies before the new cursor, so the next
      // call would miss it.
      const { ready, line } = outcome.ready || pattern === undefined ? outcome : await look(0);
      const extra = { ready, ...(line !== undefined && { line: startOf(line, maxOutputBytes / 16) }) };
      const remark = condition === undefined ? undefined : describe(extra, port);
      const answer = await reportTranscript(transcript, log, { knowsId: true, remark, extra }, maxOutputBytes);
      commands.rememberScreen(log.record, transcript, answer.fields.cursor);
      return answer;
    },
  );
}

function compile(pattern: string): RegExp {
  // Accept a leading "(?i)" and the like, as most languages do. JavaScript takes its flags separately.
  const [prefix = "", flags = ""] = /^\(\?([ims]+)\)/.exec(pattern) ?? [];
  try {
    return new RegExp(pattern.slice(prefix.length), flags);
  } catch (error) {
    throw badInput(`pattern: ${(error as Error).message}. Put a backslash before a character to match it as it is`);
  }
}

/** Waits until the command listens on a port or prints a matching line. With no `condition`, waits until it ends. */
async function waitFor(
  vm: VM,
  id: string,
  condition: number | RegExp | undefined,
  { timeoutMs, cursor }: { timeoutMs: number; cursor: number },
  call: Call,
): Promise<Outcome> {
  const signal = AbortSignal.any([call.signal, AbortSignal.timeout(call.msLeft + LAST_ANSWER_MS)]);
  try {
    if (condition === undefined) return { ready: isFinal(await vm.executions.wait(id, { waitMs: timeoutMs, signal })) };
    const observer = await vm.attach(id, { readOnly: true, signal });
    if (condition instanceof RegExp)
      return { ready: true, line: await observer.waitForOutput(condition, { timeoutMs, cursor, signal }) };
    await observer.waitForPort(condition, { timeoutMs, signal });
    return { ready: true };
  } catch (error) {
    // The status in the answer tells whether the time ran out or the command ended first.
    if (hasCode(error, "TIMED_OUT", "INVALID_STATE", "ABORTED") && !call.signal.aborted) return { ready: false };
    throw error;
  }
}

/**
 * Reads the output during the wait, since the guest keeps only the newest part. After the wait, reads to the log's end.
 */
async function follow(log: LogReader, transcript: Transcript, over: AbortSignal, call: Call): Promise<void> {
  const signal = AbortSignal.any([over, call.signal]);
  try {
    while (!signal.aborted && !call.due.aborted && !isDone(log))
      if (await log.fetch(call.msLeft, signal)) await log.copyTo(transcript);
  } catch (error) {
    if (!over.aborted || !hasCode(error, "ABORTED")) throw error;
  }
  await log.refresh(call.signal);
  const end = log.record.outputBytes;
  // At least one piece is read even if the call is due, so that a command's last output is reported with its exit.
  while (log.cursor < end && (await log.fetch(0, call.signal))) {
    await log.copyTo(transcript);
    if (call.due.aborted) return;
  }
}

async function waitForAnyServer(
  vm: VM,
  port: number,
  timeoutMs: number,
  { signal }: Call,
): Promise<Answer<{ ready: boolean }>> {
  let ready = true;
  await vm.waitForPort(port, { timeoutMs, signal }).catch((error) => {
    if (!hasCode(error, "TIMED_OUT")) throw error;
    ready = false;
  });
  return { text: describe({ ready }, port), fields: { ready } };
}

function describe({ ready, line }: Outcome, port: number | undefined): string {
  if (port !== undefined) return `${ready ? "" : "not "}listening on port ${port}`;
  return ready ? `matched: ${line}` : "no line has matched";
}
