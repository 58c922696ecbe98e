import type { Terminal, TerminalOptions, VM } from "@guestwire/client";
import { rememberSignal } from "../exit.ts";
import { Display } from "./display.ts";
import type { Sink } from "./output.ts";
import { enterRawMode, windowSize } from "./screen.ts";
import type { Outcome, Session } from "./session.ts";

const CTRL_C = 0x03;
const CTRL_D = "\x04";
/** Keys are read this far ahead of the program, so that the detach key works while it is stuck. */
const MAX_PENDING_BYTES = 1 << 20;

export interface TerminalSettings {
  /** Whether stdin is read at all. */
  input: boolean;
  /** Types Ctrl-D at the end of a stdin that is a file or a pipe. */
  endInput: boolean;
  detachKey: number | "none";
  /** Output before this cursor was printed before the CLI came. Default 0. */
  historyEnd?: number;
}

/** Starts a terminal of the local one's size and kind. */
export function startTerminal(vm: VM, options: TerminalOptions): Promise<Terminal> {
  return vm.terminal({ ...options, ...windowSize(), term: process.stdout.isTTY ? process.env.TERM : undefined });
}

/** Runs the session with the local terminal standing in for the guest's, and restores it however that ends. */
export async function runTerminal(
  session: Session,
  terminal: Terminal,
  sink: Sink,
  settings: TerminalSettings,
): Promise<Outcome> {
  const display = process.stdout.isTTY ? new Display(settings.historyEnd ?? 0) : undefined;
  const resize = (): void => {
    const size = windowSize();
    // A failure here is also the stream's, which reports it.
    if (size && terminal.ownerKey !== null) terminal.resize(size.cols, size.rows).catch(() => {});
  };
  const leaveRawMode = settings.input && process.stdin.isTTY ? enterRawMode() : undefined;
  let outcome: Outcome | undefined;
  try {
    for (const stream of [process.stdout, process.stderr]) stream.on("resize", resize);
    // The window may have changed during the start.
    resize();
    if (settings.input) forwardKeys(session, terminal, display, settings);
    outcome = await session.run((event) => sink(display?.prepare(event) ?? event));
    return outcome;
  } finally {
    for (const stream of [process.stdout, process.stderr]) stream.off("resize", resize);
    if (settings.input) process.stdin.removeAllListeners("data").pause();
    display?.leave(typeof outcome === "object" && outcome.exit?.kind === "exited");
    leaveRawMode?.();
  }
}

function forwardKeys(
  session: Session,
  terminal: Terminal,
  display: Display | undefined,
  { detachKey, endInput }: TerminalSettings,
): void {
  const { stdin } = process;
  const observer = terminal.ownerKey === null;
  const leaveKeys = stdin.isTTY ? [detachKey, observer && CTRL_C].filter((key) => typeof key === "number") : [];
  let pending = 0;
  let atLineStart = true;
  const type = async (keys: Buffer | string): Promise<void> => {
    if (observer || keys.length === 0) return;
    pending += keys.length;
    if (pending > MAX_PENDING_BYTES) stdin.pause();
    await terminal.write(keys).catch(() => {});
    pending -= keys.length;
    if (pending === 0 && stdin.listenerCount("data") > 0) stdin.resume();
  };
  stdin.on("data", (received: Buffer) => {
    const keys = display?.keysIn(received) ?? received;
    atLineStart = keys.at(-1) === 0x0a;
    // In raw mode Ctrl-C is a key. If it ends the program, the CLI ends as though it had been the signal.
    if (stdin.isTTY && keys.includes(CTRL_C)) rememberSignal("SIGINT");
    const leaveAt = leaveKeys.length > 0 ? keys.findIndex((key) => leaveKeys.includes(key)) : -1;
    if (leaveAt < 0) return void type(keys);
    const message = `detached from ${terminal.id}: to return, run guestwire attach ${terminal.id}`;
    session.detach(0, observer ? undefined : message, type(keys.subarray(0, leaveAt)));
  });
  // In mid-line, the first Ctrl-D only hands that line over.
  if (endInput && !stdin.isTTY) stdin.on("end", () => type(atLineStart ? CTRL_D : CTRL_D + CTRL_D));
  // A terminal that has hung up fails its reads, and sends SIGHUP.
  stdin.on("error", (error) => stdin.isTTY || session.fail(new Error(`cannot read stdin: ${error.message}`)));
}
