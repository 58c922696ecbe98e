// The options --wait-port and --wait-output, which wait until a program is ready. `exec --detach` and `wait` share
// them.
import type { ExecutionHandle, GuestPort, VMError } from "@guestwire/client";
import { type Command, InvalidArgumentError } from "commander";
import { exitCodeOf } from "../ending.ts";
import { EXIT, note } from "../exit.ts";
import { durationText, statusText } from "../record-text.ts";
import { parseTimeLimit } from "../values.ts";

const DEFAULT_TIMEOUT_MS = 30_000;

interface Parsed<Value> {
  /** The value as messages show it. */
  text: string;
  value: Value;
}

export interface ReadinessOptions {
  waitPort?: Parsed<GuestPort>;
  waitOutput?: Parsed<RegExp>;
  waitTimeout?: number;
}

export interface Readiness {
  /** 0 if the program is ready. */
  exitCode: number;
  /** The line that matched. */
  line?: string;
}

export function addReadinessOptions(command: Command): Command {
  return command
    .option("--wait-port <port>", "wait until it listens on this port, ADDRESS:PORT or socket path", parsePort)
    .option("--wait-output <pattern>", "wait until a line of its output matches this regular expression", parsePattern)
    .option(
      "--wait-timeout <duration>",
      "give up those waits after this long, with 124 (default: 30s)",
      parseTimeLimit,
    );
}

/** Whether the options ask for a wait. Throws if --wait-timeout was given alone. */
export function asksForReadiness({ waitPort, waitOutput, waitTimeout }: ReadinessOptions): boolean {
  if (waitPort || waitOutput) return true;
  if (waitTimeout !== undefined) throw new Error("--wait-timeout needs --wait-port or --wait-output");
  return false;
}

/** Waits for the output and then for the port, as far as each was asked for. A failure is explained on stderr. */
export async function awaitReadiness(handle: ExecutionHandle, options: ReadinessOptions): Promise<Readiness> {
  const { waitPort, waitOutput, waitTimeout = DEFAULT_TIMEOUT_MS } = options;
  const deadline = performance.now() + waitTimeout;
  const timeLeft = (): { timeoutMs: number } => ({ timeoutMs: Math.max(deadline - performance.now(), 0) });
  let condition = `printed a line that matches ${waitOutput?.text}`;
  try {
    const line = waitOutput && (await handle.waitForOutput(waitOutput.value, timeLeft()));
    condition = `listened on ${waitPort?.text}`;
    if (waitPort) await handle.waitForPort(waitPort.value, timeLeft());
    return { exitCode: 0, line };
  } catch (error) {
    const { code, detail } = error as VMError;
    if (!detail?.result) throw error;
    const { record, stdoutText } = detail.result;
    const subject = record.name ?? record.id;
    // The status stays "running" after the program's exit for as long as its children hold the output open.
    const ended = record.status === "running" ? ({ ...record, status: "exited" } as const) : record;
    const problem =
      code === "TIMED_OUT"
        ? `has not ${condition} after ${durationText(waitTimeout)}, and runs on`
        : `ended before it ${condition}: ${record.failure?.message ?? statusText(ended)}`;
    const lastOutput = stdoutText.replaceAll("\r\n", "\n").trimEnd();
    note(`${subject} ${problem}${lastOutput && `. Its last output:\n${lastOutput}`}`);
    return { exitCode: code === "TIMED_OUT" ? EXIT.timedOut : exitCodeOf(ended) || EXIT.failed };
  }
}

function parsePort(text: string): Parsed<GuestPort> {
  if (text.includes("/")) return { text, value: text };
  const [, bracketed, plain, digits] = /^(?:(?:\[(.+)\]|([^:]+)):)?(\d+)$/.exec(text) ?? [];
  const [host, port] = [bracketed ?? plain, Number(digits)];
  if (!(port >= 1 && port <= 65535))
    throw new InvalidArgumentError(
      "Give a port from 1 to 65535, as 3000, 127.0.1.1:80 or [::1]:80, or a path such as ./app.sock.",
    );
  return host === undefined ? { text: `port ${port}`, value: port } : { text, value: { host, port } };
}

/**
 * Catches most mistakes before anything is started. The guest compiles the pattern with RE2, which may still refuse it.
 */
function parsePattern(text: string): Parsed<RegExp> {
  const [, flags = "", source = ""] = /^(?:\(\?([ims]+)\))?(.*)$/s.exec(text) ?? [];
  if (source === "") throw new InvalidArgumentError("Give a pattern that is not empty.");
  if (/\(\?<?[=!]|\\[1-9]/.test(source.replace(/\\[^1-9]|\[(?:\\.|[^\]\\])*\]/g, "_")))
    throw new InvalidArgumentError("Patterns run on RE2, which has no lookahead, lookbehind or backreference.");
  try {
    return { text: JSON.stringify(text), value: new RegExp(source, flags) };
  } catch (error) {
    throw new InvalidArgumentError(
      `${(error as Error).message}. Put a backslash before a character to mean it as it is.`,
    );
  }
}
