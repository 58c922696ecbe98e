// What `exec`, `shell` and `vm run` do once they have a guest.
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
import { exitCodeOf, mentionLaterOutput, reportEnding } from "./ending.ts";
import { EXIT, note } from "./exit.ts";
import { printJson, printLine } from "./print.ts";
import { statusText } from "./record-text.ts";
import { JsonOutput } from "./run/json-output.ts";
import type { RunOptions, StartOptions } from "./run/options.ts";
import { programOf } from "./run/program.ts";
import { asksForReadiness, awaitReadiness } from "./run/readiness.ts";
import { settingsOf } from "./run/settings.ts";
import { forwardInput } from "./session/input.ts";
import { MissingOutput } from "./session/missing-output.ts";
import { PipelineOutput, type Sink } from "./session/output.ts";
import { type Outcome, Session } from "./session/session.ts";
import { type CaughtSignal, catchingSignals, forwardSignal, inTime } from "./session/signals.ts";

export { addRunOptions, type RunOptions } from "./run/options.ts";

/** Runs it in a guest, and resolves with the CLI's exit code. */
export type Run = (vm: VM) => Promise<number>;

type Request = StreamSettings & InSession & Partial<Program & Script>;
type SignalAction = (session: Session, signal: CaughtSignal) => Promise<void>;

/** Reads the files and checks the options, so that a mistake shows before any guest is reached or booted. */
export async function prepareRun(argv: string[], options: RunOptions): Promise<Run> {
  const { session, detach } = options;
  if (asksForReadiness(options) && !detach)
    throw new Error(
      `${options.waitPort ? "--wait-port" : "--wait-output"} needs --detach, since exec otherwise waits for the end`,
    );
  const line = session === undefined ? {} : { session, background: detach };
  const request = { ...(await programOf(argv, options)), ...(await settingsOf(options)), ...line };
  return (vm) => (options.detach ? startDetached(vm, request, options) : follow(vm, request, options, forwardSignal));
}

/** The same for the user's login shell. That ignores most signals, so one that reaches the CLI hangs up instead. */
export async function prepareShell(options: StartOptions): Promise<Run> {
  // With an id and no command at all, the client would reattach.
  const request = { ...(await settingsOf(options)), command: "" };
  const hangUp: SignalAction = ({ handle }, signal) => inTime(signal, (handle as Terminal).close());
  return (vm) => follow(vm, request, { ...options, interactive: true, tty: true }, hangUp);
}

async function start(vm: VM, request: Request, options: RunOptions): Promise<Child | Terminal> {
  const { signal } = request;
  const user = request.session === undefined ? request.user : await openSession(vm, request, options);
  const cwd = typeof request.cwd === "string" ? await vm.files.expandHome(request.cwd, { user, signal }) : request.cwd;
  if (!options.tty) return vm.spawn({ ...(request as Request & Program), cwd, stdin: options.interactive === true });
  const { startTerminal } = await import("./session/terminal.ts");
  return startTerminal(vm, { ...request, cwd });
}

/** Opens the session of a request unless it is open already, and returns the user whose home "~" is in it. */
async function openSession(vm: VM, request: Request, options: RunOptions): Promise<string | undefined> {
  const { session: name, user, cwd, signal } = request;
  await vm.session({ name, user, shell: options.interpreter, login: options.login, signal }).catch((error: VMError) => {
    // Here the name is the session's, and --name is the execution's.
    throw Object.assign(error, { message: error.message.replace(/^name /, "session ") });
  });
  if (user !== undefined || !String(cwd).startsWith("~")) return user;
  return (await vm.sessions({ signal })).find((session) => session.name === name)?.user || undefined;
}

async function startDetached(vm: VM, request: Request, options: RunOptions): Promise<number> {
  // A new program may have exited by the time its start is answered, so the answer alone cannot tell a repeat.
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

/** The id comes first, since the program runs on if the wait fails or is interrupted. */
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
    // If anything else is wrong with the id, the start says so.
    return false;
  }
}

async function follow(vm: VM, request: Request, options: RunOptions, onSignal: SignalAction): Promise<number> {
  const missing = new MissingOutput();
  const json = options.json ? new JsonOutput(options, missing) : undefined;
  const giveUp = new AbortController();
  const starting = start(vm, { ...request, signal: giveUp.signal }, options).then((handle) => new Session(handle));
  // A signal that comes during the start waits for it, since the program may be running already.
  const signalled = (signal: CaughtSignal): void => {
    inTime(signal, starting).then(
      (session) => onSignal(session, signal).catch((error) => session.fail(error)),
      (error) => giveUp.abort(error),
    );
  };
  const { session, pipeline, outcome } = await catchingSignals(signalled, async () => {
    const session = await starting;
    const pipeline = new PipelineOutput(session.handle);
    const sink = missing.watching((json ?? pipeline).sink);
    return { session, pipeline, outcome: await connectStreams(vm, session, sink, options) };
  }).catch((error) => {
    throw explainLostOwnership(error, request.id);
  });
  if (session.farewell) note(session.farewell);
  if (typeof outcome === "number") return outcome;
  if (pipeline.cancelled) return EXIT.brokenPipe;
  missing.checkRecord(outcome, true);
  if (json) await json.print(outcome);
  else mentionLaterOutput(outcome, !options.guestEndsToo && vm.info.capabilities.includes("detach"));
  return missing.exitCode(json ? exitCodeOf(outcome) : reportEnding(outcome));
}

/** The agent refuses a repeated id whose execution is detached or has another owner, in words about epochs. */
function explainLostOwnership(cause: VMError, id: string | undefined): Error {
  if (cause.code !== "ALREADY_ATTACHED" || id === undefined) return cause;
  const message = `${id} was detached, or its owner was replaced: guestwire attach ${id} joins it or prints its output`;
  return new Error(message, { cause });
}

async function connectStreams(vm: VM, session: Session, sink: Sink, options: RunOptions): Promise<Outcome> {
  const { handle } = session;
  const input = options.interactive === true;
  if (options.tty) {
    const { runTerminal } = await import("./session/terminal.ts");
    const detachKey = vm.info.capabilities.includes("detach") ? options.detachKey : "none";
    return runTerminal(session, handle as Terminal, sink, { input, endInput: true, detachKey });
  }
  if (input) {
    forwardInput(handle as Child, handle.record.input?.offset).catch((error) =>
      session.fail(error, handle.cancel({ wait: false })),
    );
  }
  return session.run(sink);
}
