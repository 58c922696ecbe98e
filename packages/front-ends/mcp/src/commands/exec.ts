// env_exec is its command's owner while it waits, so that no output is lost and a cancel from the host can stop the
// command. When the call is due it detaches, and from then on the command is like one that env_start started.
import { type Child, type ExecutionRecord, isFinal, type VM } from "@guestwire/client";
import * as z from "zod";
import { type Call, unlessAborted } from "../call.ts";
import { Transcript } from "../output/transcript.ts";
import { hasCode, type Tools } from "../tools.ts";
import type { Commands } from "./commands.ts";
import { PIECE_BYTES } from "./log.ts";
import { isDone, type Position, REPORT_OUTPUT, reportTranscript } from "./report.ts";
import { COMMAND_INPUT, NEW_SESSION_OUTPUT, start, TIMEOUT_SEC } from "./start.ts";

/**
 * How long the answer waits for the detach. It is short, so that the model gets the id even if the guest is
 * unreachable.
 */
const DETACH_WAIT_MS = 1000;

export function addExecTool(tools: Tools, commands: Commands): void {
  const { user, maxOutputBytes, answerWithinMs } = tools.settings;
  tools.add(
    "env_exec",
    {
      title: "Run a command",
      description:
        "Runs a shell command or a script in a Linux guest, and returns its exit code and its output as a terminal would show it. " +
        `If it takes more than ${answerWithinMs / 1000} s, the answer has status running and the command goes on: pass its id and cursor to env_wait. ` +
        "Long output keeps its head and tail. It gets no input, and a new shell unless you name a session. " +
        "For a server or an interactive program, use env_start.",
      effect: "anything",
      input: {
        name: tools.name,
        ...COMMAND_INPUT,
        timeout_sec: TIMEOUT_SEC.default(300).describe("After this long, all that the command started is killed."),
      },
      output: { id: z.string(), ...REPORT_OUTPUT, ...NEW_SESSION_OUTPUT },
    },
    async (input, call) => {
      const vm = await tools.guests.get(input.name, call);
      const timeoutMs = Math.min(Math.ceil(input.timeout_sec * 1000), vm.info.limits.maxTimeoutMs);
      const { handle: child, newSession } = await start(vm, input, { user, signal: call.signal }, (options) =>
        vm.spawn({ ...options, timeoutMs, stdin: false, mergeStderr: true }),
      );
      const transcript = new Transcript(maxOutputBytes, null);
      call.describeProgress = () => transcript.lastLine;
      const position = await follow(child, transcript, call);
      if (!call.signal.aborted && !isDone(position)) {
        const detached = tools.finishBeforeClosing(detach(vm, child, commands));
        const record = await unlessAborted(AbortSignal.timeout(DETACH_WAIT_MS), detached);
        position.record = record?.value ?? position.record;
      }
      // The host discards the answer to a cancelled call, so the command is stopped: nobody would learn that it was
      // running.
      if (call.signal.aborted) await Promise.all([child.cancel(), child.stdout.cancel(), child.stderr.cancel()]);
      const extra = { id: child.id, ...(newSession && { new_session: true }) };
      const reportOptions = { knowsId: false, remark: newSession ? "new session" : undefined, timeoutMs, extra };
      const answer = await reportTranscript(transcript, position, reportOptions, maxOutputBytes);
      const { exit_code, output_missing = false } = answer.fields;
      return { ...answer, failed: isFinal(position.record) && (exit_code === null || output_missing) };
    },
  );
}

/** Writes the output to the transcript until it ends, or the call is due or cancelled. */
async function follow(child: Child, transcript: Transcript, call: Call): Promise<Position> {
  const stop = AbortSignal.any([call.due, call.signal]);
  const events = child.events();
  const leave = (): unknown => events.return?.();
  let [cursor, skippedBytes] = [0, 0];
  stop.addEventListener("abort", leave);
  if (stop.aborted) leave();
  try {
    for await (const event of events) {
      if (event.stream === "gap") [cursor, skippedBytes] = [event.cursor, skippedBytes + event.missingBytes];
      for (let at = 0; at < event.bytes.length && !stop.aborted; at += PIECE_BYTES) {
        const piece = event.bytes.subarray(at, at + PIECE_BYTES);
        await transcript.write(piece);
        cursor += piece.length;
      }
    }
  } catch (error) {
    // For an interrupted command, return its record and the output so far, which say more than the error does.
    if (!hasCode(error, "INTERRUPTED") || !isFinal(child.record)) throw error;
  } finally {
    stop.removeEventListener("abort", leave);
  }
  return { record: child.record, cursor, skippedBytes };
}

/** Lets the command run on without a reader. Resolves with its record, if the guest can be reached. */
async function detach(vm: VM, child: Child, commands: Commands): Promise<ExecutionRecord | undefined> {
  try {
    if (vm.info.capabilities.includes("detach")) await child.detach();
    else commands.keep(child);
    return await vm.executions.get(child.id);
  } catch {
    // The error is dropped, because the next tool call about this command will report it.
    return undefined;
  }
}
