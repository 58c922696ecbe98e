import type { Child, ExecutionRecord, Terminal, VM } from "@guestwire/client";
import { type Command, Option } from "commander";
import { Attachment, type Outcome } from "../attachment/attachment.ts";
import { type DetachKeyOptions, detachKeyOption } from "../attachment/detach-key.ts";
import { forwardInput } from "../attachment/input.ts";
import { windowSize } from "../attachment/local-terminal.ts";
import { MissingOutput } from "../attachment/missing-output.ts";
import { printOutput, type Sink } from "../attachment/output.ts";
import { runTerminal } from "../attachment/terminal.ts";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { mentionLaterOutput, reportEnding } from "../ending.ts";
import { abandonOutput, EXIT, note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { type CaughtSignal, catchingSignals, signalExitCode } from "../signals.ts";
import { parseCount, parseSize } from "../values.ts";

interface AttachOptions extends ConnectOptions, DetachKeyOptions {
  readOnly?: boolean;
  takeover?: boolean;
  cursor?: number;
  tail?: number;
  history: boolean;
  stdin: boolean;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<id>", "the execution's id or name")
    .addOption(new Option("--read-only", "only watch: this needs no ownership and slows nobody").conflicts("takeover"))
    .option("--takeover", "replace whoever is attached now")
    .option("--cursor <n>", "begin at this byte of the log (default: a terminal's screen, or 0)", parseCount)
    .addOption(
      new Option("--tail <size>", "begin this many bytes before its end").argParser(parseSize).conflicts("cursor"),
    )
    .addOption(new Option("--no-history", "show only new output").conflicts(["cursor", "tail"]))
    .option("--no-stdin", "do not forward stdin")
    .addOption(detachKeyOption())
    .addHelpText(
      "after",
      "\nIt exits as exec does. The detach key, or a signal to guestwire, leaves the program running.",
    )
    .action(async (id: string, options: AttachOptions) => {
      process.exitCode = await withVM(options, (vm) => attach(vm, id, options));
    });
  addExamples(command, [
    ["guestwire attach work", "return to a terminal, or follow a program to its end"],
    ["guestwire attach work --read-only", "look over its owner's shoulder"],
    ["guestwire attach work --takeover", "move it here from another window"],
  ]);
}

async function attach(vm: VM, id: string, options: AttachOptions): Promise<number> {
  const attachment = new Attachment(await join(vm, await vm.executions.get(id), options));
  const signalled = (signal: CaughtSignal): void => {
    abandonOutput();
    attachment.detach(signalExitCode(signal), options.readOnly ? undefined : `detached from ${id}, which runs on`);
  };
  const missing = new MissingOutput();
  const outcome = await catchingSignals(signalled, () => connectStreams(attachment, options, missing));
  if (attachment.detachMessage) note(attachment.detachMessage);
  if (typeof outcome === "number") return outcome || missing.exitCode(0);
  missing.checkRecord(outcome);
  mentionLaterOutput(outcome, true);
  return missing.exitCode(reportEnding(outcome));
}

async function join(vm: VM, record: ExecutionRecord, options: AttachOptions): Promise<Child | Terminal> {
  const { id, instanceId, finishedAt, terminal } = record;
  // A finished execution is read as an observer, which needs no ownership.
  const readOnly = options.readOnly || (finishedAt !== null && !options.takeover);
  // With no cursor the agent begins with a drawing of the screen. That suits only a terminal, so a pipe gets the log
  // from 0.
  const cursor = firstCursor(record, options) ?? (process.stdout.isTTY ? undefined : 0);
  const settings = { instanceId, cursor, readOnly, takeover: options.takeover };
  try {
    return await (terminal ? vm.terminal({ id, ...settings, ...windowSize() }) : vm.attach(id, settings));
  } catch (cause) {
    if ((cause as { code?: string }).code !== "ALREADY_ATTACHED") throw cause;
    throw new Error(`${id} is attached elsewhere: watch it with --read-only, or move it here with --takeover`, {
      cause,
    });
  }
}

function firstCursor(record: ExecutionRecord, { history, tail, cursor }: AttachOptions): number | undefined {
  if (!history) return record.outputBytes;
  if (tail !== undefined) return Math.max(record.outputBytes - tail, 0);
  return cursor;
}

function connectStreams(attachment: Attachment, options: AttachOptions, missing: MissingOutput): Promise<Outcome> {
  const { stdin, detachKey } = options;
  const { handle } = attachment;
  const { terminal, input, outputBytes: historyEnd } = handle.record;
  const print = missing.watching(printOutput);
  // A person who returns to a terminal wants its present content, so a gap at the very start of the log is not an
  // error.
  const toleratesLostHistory = terminal && process.stdout.isTTY && firstCursor(handle.record, options) === undefined;
  const sink: Sink = async (event) => {
    if (toleratesLostHistory && event.stream === "gap" && event.cursor === event.missingBytes) return;
    try {
      await print(event);
    } catch (error) {
      // Unlike `exec`, `attach` did not start the program, so a failed write detaches and leaves the program running.
      const { code, message } = error as NodeJS.ErrnoException;
      if (code === "EPIPE") attachment.detach(EXIT.brokenPipe);
      else attachment.detach(EXIT.failed, `cannot write to ${event.stream}: ${message}`);
    }
  };
  if (terminal) {
    const keys = stdin && (handle.ownerKey !== null || process.stdin.isTTY === true);
    const settings = { input: keys, endInput: false, detachKey, historyEnd };
    return runTerminal(attachment, handle as Terminal, sink, settings);
  }
  if (stdin && handle.ownerKey !== null && input && !input.ended) {
    forwardInput(handle as Child).catch((error) => attachment.detach(EXIT.failed, error.message));
  }
  return attachment.run(sink);
}
