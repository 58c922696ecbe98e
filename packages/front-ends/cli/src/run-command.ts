// The part of `exec`, `shell` and `vm run` that starts a program and follows it to its end.
//
// It has two stages. `prepareRun` and `prepareShell` check the command line and build the request without a guest. The
// function that they return is then called with a connected guest, and gives the CLI's exit code.
import {
  type Child,
  type InSession,
  isFinal,
  type Program,
  type Script,
  type StreamSettings,
  type Terminal,
  type VM,
  type VMError,
} from "@guestwire/client";
import { Attachment, type Outcome } from "./attachment/attachment.ts";
import { forwardSignal, withDeliveryDeadline } from "./attachment/forward-signal.ts";
import { forwardInput } from "./attachment/input.ts";
import { MissingOutput } from "./attachment/missing-output.ts";
import { PipelineOutput, type Sink } from "./attachment/output.ts";
import { exitCodeOf, mentionLaterOutput, reportEnding } from "./ending.ts";
import { EXIT, note } from "./exit.ts";
import { printJson, printLine } from "./print.ts";
import { statusText } from "./record-text.ts";
import { JsonOutput } from "./run/json-output.ts";
import type { RunOptions, StartOptions } from "./run/options.ts";
import { programOf } from "./run/program.ts";
import { asksForReadiness, awaitReadiness } from "./run/readiness.ts";
import { settingsOf } from "./run/settings.ts";
import { type CaughtSignal, catchingSignals } from "./signals.ts";

export { addRunOptions, type RunOptions } from "./run/options.ts";

/** Runs the prepared program in a guest, and resolves with the CLI's exit code. */
export type Run = (vm: VM) => Promise<number>;

type Request = StreamSettings & InSession & Partial<Program & Script>;
type SignalAction = (attachment: Attachment, signal: CaughtSignal) => Promise<void>;

/** Reads the files and checks the options, so that a mistake shows before any guest is reached or booted. */
export async function prepareRun(argv: string[], options: RunOptions): Promise<Run> {
  const { session, detach } = options;
  if (asksForReadiness(options) && !detach)
    throw new Error(
      `${options.waitPort ? "--wait-port" : "--wait-output"} needs --detach, since exec otherwise waits for the end`,
    );
  const line = session === undefined ? {} : { session, background: detach };
  const request = { ...(await programOf(argv, options)), ...(await settingsOf(options)), ...line };
  return async (vm) => {
    if (detach) return startDetached(vm, request, options);
    // A terminal needs a stream, and the backend's refusal of that says which capability is missing.
    if (options.tty || !vm.info.capabilities.includes("oneshot")) return follow(vm, request, options, forwardSignal);
    const { runOneshot } = await import("./run/oneshot.ts");
    return runOneshot(
      vm,
      { ...(request as Request & Program), cwd: await prepareStart(vm, request, options) },
      options,
    );
  };
}

/**
 * Like `prepareRun`, for the user's login shell. An interactive shell ignores most signals, so a signal that reaches
 * the CLI hangs up the terminal instead of being forwarded.
 */
export async function prepareShell(options: StartOptions): Promise<Run> {
  // The empty command selects the login shell. Given an id and no `command` at all, the client would reattach.
  const request = { ...(await settingsOf(options)), command: "" };
  const hangUp: SignalAction = ({ handle }, signal) => withDeliveryDeadline(signal, (handle as Terminal).close());
  return (vm) => follow(vm, request, { ...options, interactive: true, tty: true }, hangUp);
}

/** Opens the request's session, if it names one, and returns its working directory with a leading "~" expanded. */
async function prepareStart(vm: VM, request: Request, options: RunOptions): Promise<Request["cwd"]> {
  const { cwd, signal } = request;
  const user = request.session === undefined ? request.user : await openSession(vm, request, options);
  return typeof cwd === "string" ? vm.files.expandHome(cwd, { user, signal }) : cwd;
}

async function start(vm: VM, request: Request, options: RunOptions): Promise<Child | Terminal> {
  const cwd = await prepareStart(vm, request, options);
  if (!options.tty) return vm.spawn({ ...(request as Request & Program), cwd, stdin: options.interactive === true });
  const { startTerminal } = await import("./attachment/terminal.ts");
  return startTerminal(vm, { ...request, cwd });
}

/** Opens the request's session unless it is open already. Returns the user whose home a "~" in `--cwd` refers to. */
async function openSession(vm: VM, request: Request, options: RunOptions): Promise<string | undefined> {
  const { session: name, user, cwd, signal } = request;
  await vm.session({ name, user, shell: options.interpreter, login: options.login, signal }).catch((error: VMError) => {
    // The error's "name" is the session's name. Left alone, it would be reported as `--name`, which names the
    // execution.
    throw Object.assign(error, { message: error.message.replace(/^name /, "session ") });
  });
  if (user !== undefined || !String(cwd).startsWith("~")) return user;
  return (await vm.sessions({ signal })).find((session) => session.name === name)?.user || undefined;
}

async function startDetached(vm: VM, request: Request, options: RunOptions): Promise<number> {
  // The wait would be refused only after the start, and the failed command would leave the program running.
  if (asksForReadiness(options) && !vm.info.capabilities.includes("ready"))
    throw new Error('the backend lacks the capability "ready", so nothing was started');
  // A finished record in the answer does not prove a repeated id, since a new program may have exited that quickly.
  const repeated = request.id !== undefined && (await isKnown(vm, request.id));
  const handle = await start(vm, request, options);
  const { record } = handle;
  const stopping = record.status === "cancelling";
  const over = isFinal(record) ? repeated || record.pid === null : repeated && stopping;
  if (!over && asksForReadiness(options)) return awaitStarted(vm, handle, options);
  if (options.json) await printJson(record);
  else if (!over) await printLine(record.id);
  if (!over) return 0;
  const state = stopping ? "is being stopped" : `has already ended: ${statusText(record)}`;
  note(`${record.id} ${state}. An id runs only once, so give another --id to run the command again`);
  return EXIT.failed;
}

/** Prints the id before it waits, because the program runs on if the wait fails or is interrupted. */
async function awaitStarted(vm: VM, handle: Child | Terminal, options: RunOptions): Promise<number> {
  if (!options.json) await printLine(handle.id);
  const { exitCode } = await awaitReadiness(handle, options);
  if (options.json) await printJson(await vm.executions.get(handle.id));
  return exitCode;
}

async function isKnown(vm: VM, id: string): Promise<boolean> {
  try {
    return (await vm.executions.get(id)).id === id;
  } catch (error) {
    if ((error as VMError).code === "UNAVAILABLE") throw error;
    // Any other problem with the id is reported by the start that follows.
    return false;
  }
}

/** Starts the program as its owner, connects it to the CLI's streams and signals, and returns the exit code. */
async function follow(vm: VM, request: Request, options: RunOptions, onSignal: SignalAction): Promise<number> {
  const missing = new MissingOutput();
  const json = options.json ? new JsonOutput(options, missing) : undefined;
  const giveUp = new AbortController();
  const starting = start(vm, { ...request, signal: giveUp.signal }, options).then((handle) => new Attachment(handle));
  // A signal that arrives during the start is delivered once the start is answered, since the program may already run.
  const signalled = (signal: CaughtSignal): void => {
    withDeliveryDeadline(signal, starting).then(
      (attachment) => onSignal(attachment, signal).catch((error) => attachment.fail(error)),
      (error) => giveUp.abort(error),
    );
  };
  const { attachment, pipeline, outcome } = await catchingSignals(signalled, async () => {
    const attachment = await starting;
    const pipeline = new PipelineOutput(attachment.handle);
    const sink = missing.watching((json ?? pipeline).sink);
    return { attachment, pipeline, outcome: await connectStreams(vm, attachment, sink, options) };
  }).catch((error) => {
    throw explainLostOwnership(error, request.id);
  });
  if (attachment.detachMessage) note(attachment.detachMessage);
  if (typeof outcome === "number") return outcome;
  if (pipeline.cancelled) return EXIT.brokenPipe;
  missing.checkRecord(outcome, true);
  if (json) await json.print(outcome);
  else mentionLaterOutput(outcome, !options.guestEndsToo && vm.info.capabilities.includes("detach"));
  return missing.exitCode(json ? exitCodeOf(outcome) : reportEnding(outcome));
}

/** Rewords the agent's refusal of a repeated id that is detached or has another owner, which speaks of owner epochs. */
function explainLostOwnership(cause: VMError, id: string | undefined): Error {
  if (cause.code !== "ALREADY_ATTACHED" || id === undefined) return cause;
  const message = `${id} was detached, or its owner was replaced: guestwire attach ${id} joins it or prints its output`;
  return new Error(message, { cause });
}

async function connectStreams(vm: VM, attachment: Attachment, sink: Sink, options: RunOptions): Promise<Outcome> {
  const { handle } = attachment;
  const input = options.interactive === true;
  if (options.tty) {
    const { runTerminal } = await import("./attachment/terminal.ts");
    const detachKey = vm.info.capabilities.includes("detach") ? options.detachKey : "none";
    return runTerminal(attachment, handle as Terminal, sink, { input, endInput: true, detachKey });
  }
  if (input) {
    forwardInput(handle as Child, handle.record.input?.offset).catch((error) =>
      attachment.fail(error, handle.cancel({ wait: false })),
    );
  }
  return attachment.run(sink);
}
