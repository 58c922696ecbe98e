// Runs a program on a backend that declares the capability `oneshot`, and so has only the calls Info and Exec.
//
// Exec takes all the input in its request and returns all the output in its answer, so the backend limits the size of
// both. There is no call to signal or cancel the program. The backend stops it only at its deadline, or when its caller
// has been disconnected for `abandonAfterMs`.
import { once } from "node:events";
import type { ExecOptions, InSession, PartialResult, Program, StreamSettings, VM, VMError } from "@guestwire/client";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { MissingOutput } from "../attachment/missing-output.ts";
import { printOutput } from "../attachment/output.ts";
import { exitCodeOf, mentionLaterOutput, reportEnding } from "../ending.ts";
import { EXIT, note } from "../exit.ts";
import { durationText } from "../record-text.ts";
import { interruptibly } from "../signals.ts";
import { JsonOutput } from "./json-output.ts";
import type { RunOptions } from "./options.ts";

type Request = StreamSettings & InSession & Program;

/** Short, because disconnecting is the only way for Ctrl-C to stop the program. It still allows for a quick redial. */
const ABANDON_AFTER_MS = 3000;

/** Returns the CLI's exit code. */
export async function runOneshot(vm: VM, request: Request, options: RunOptions): Promise<number> {
  const { maxExecStdinBytes, maxExecOutputBytes, abandonAfterMs: defaultAbandonMs } = vm.info.limits;
  // These three settings apply only to a stream.
  const { detached, ownerKey, retainBytes, ...settings } = request;
  // Under a chosen id, a repeat of the command line must have time to join the program.
  const abandonAfterMs = request.id === undefined ? ABANDON_AFTER_MS : defaultAbandonMs;
  const maxOutputBytes = Math.min(maxExecOutputBytes, DEFAULT_LIMITS.maxExecOutputBytes);
  const exec: ExecOptions = {
    ...settings,
    shellText: request.shellText && needsShellText(request),
    stdin: options.interactive ? await readInput(maxExecStdinBytes) : undefined,
    timeoutMs: request.timeoutMs ?? Number.POSITIVE_INFINITY,
    abandonAfterMs,
    maxOutputBytes,
  };
  let result: PartialResult | undefined;
  await interruptibly(async (signal) => {
    result = await Promise.race([vm.exec(exec).catch(resultIn), once(signal, "abort").then(() => undefined)]);
  });
  if (result) return printResult(result, maxOutputBytes, options);
  note(`this backend takes no signals: it stops the program ${durationText(abandonAfterMs)} after guestwire has left`);
  return Number(process.exitCode ?? EXIT.failed);
}

/**
 * Such a backend may refuse `shellText`, so it is set only where it matters. It keeps the login profiles from replacing a
 * PATH that was given. In a session it marks the text as a line, whose changes to the shell's state are kept.
 */
function needsShellText({ args, env, session }: Request): boolean {
  return session !== undefined || (args?.[0] === "-lc" && env?.PATH !== undefined);
}

async function readInput(maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > maxBytes)
      throw new Error(`stdin is over ${maxBytes} bytes, and this backend cannot stream it: give the program less`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The client rejects for a program that timed out or was stopped, but the CLI reports those endings like any other. */
function resultIn(error: VMError): PartialResult {
  if (error.detail?.result) return error.detail.result;
  throw error;
}

async function printResult(result: PartialResult, maxOutputBytes: number, options: RunOptions): Promise<number> {
  const { record } = result;
  const missing = new MissingOutput();
  const json = options.json ? new JsonOutput(options, missing) : undefined;
  // An Exec's answer has no cursors, and neither sink uses them.
  for (const stream of ["stdout", "stderr"] as const)
    if (result[stream].length > 0) await (json?.sink ?? printOutput)({ stream, bytes: result[stream], cursor: 0 });
  if (record.cause === "output_limit")
    missing.report(`output is missing: this backend cannot stream it, and returns at most ${maxOutputBytes} bytes`);
  else if (result.truncated) missing.report("output is missing: the backend no longer has all of it");
  if (json) await json.print(record);
  else mentionLaterOutput(record, false);
  return missing.exitCode(json ? exitCodeOf(record) : reportEnding(record));
}
