import type { Terminal, TerminalOptions, VM } from "@guestwire/client";
import { interceptConnectionNotices } from "../connection-notice.ts";
import { rememberSignal } from "../exit.ts";
import type { Attachment, Outcome } from "./attachment.ts";
import { Display } from "./display.ts";
import { enterRawMode, windowSize } from "./local-terminal.ts";
import type { Sink } from "./output.ts";

const CTRL_C = 0x03;
const CTRL_D = "\x04";
/**
 * How much typed input may await delivery. The CLI reads ahead so that it sees the detach key while the program is
 * stuck.
 */
const MAX_PENDING_BYTES = 1 << 20;

export interface TerminalSettings {
  /** Whether stdin is read at all. */
  input: boolean;
  /** Types Ctrl-D at the end of a stdin that is a file or a pipe. */
  endInput: boolean;
  detachKey: number | "none";
  /** Output before this cursor was printed before the CLI attached. Default 0. */
  historyEnd?: number;
}

/** Starts a terminal in the guest with the size and the TERM of the local one. */
export function startTerminal(vm: VM, options: TerminalOptions): Promise<Terminal> {
  return vm.terminal({ ...options, ...windowSize(), term: process.stdout.isTTY ? process.env.TERM : undefined });
}

/** Connects the local terminal to the guest's until the attachment ends, and then restores it, also after an error. */
export async function runTerminal(
  attachment: Attachment,
  terminal: Terminal,
  sink: Sink,
  settings: TerminalSettings,
): Promise<Outcome> {
  const display = process.stdout.isTTY ? new Display(settings.historyEnd ?? 0) : undefined;
  const resize = (): void => {
    const size = windowSize();
    // If a resize fails, the output stream fails for the same reason and reports it.
    if (size && terminal.ownerKey !== null) terminal.resize(size.cols, size.rows).catch(() => {});
  };
  const leaveRawMode = settings.input && process.stdin.isTTY ? enterRawMode() : undefined;
  let outcome: Outcome | undefined;
  try {
    // A line on a redirected stderr cannot disturb the screen.
    if (display && process.stderr.isTTY) interceptConnectionNotices(({ state }) => display.showConnection(state));
    for (const stream of [process.stdout, process.stderr]) stream.on("resize", resize);
    // The window's size may have changed while the program was starting.
    resize();
    if (settings.input) forwardKeys(attachment, terminal, display, settings);
    outcome = await attachment.run((event) => sink(display?.prepare(event) ?? event));
    return outcome;
  } finally {
    interceptConnectionNotices(undefined);
    for (const stream of [process.stdout, process.stderr]) stream.off("resize", resize);
    if (settings.input) process.stdin.removeAllListeners("data").pause();
    display?.leave(typeof outcome === "object" && outcome.exit?.kind === "exited");
    leaveRawMode?.();
  }
}

function forwardKeys(
  attachment: Attachment,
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
    // In raw mode Ctrl-C arrives as a byte and not as SIGINT. If the program dies of it, the CLI should die of SIGINT
    // too.
    if (stdin.isTTY && keys.includes(CTRL_C)) rememberSignal("SIGINT");
    const leaveAt = leaveKeys.length > 0 ? keys.findIndex((key) => leaveKeys.includes(key)) : -1;
    if (leaveAt < 0) return void type(keys);
    const message = `detached from ${terminal.id}: to return, run guestwire attach ${terminal.id}`;
    attachment.detach(0, observer ? undefined : message, type(keys.subarray(0, leaveAt)));
  });
  // In the middle of a line, the first Ctrl-D only delivers that line. The second one means end of file.
  if (endInput && !stdin.isTTY) stdin.on("end", () => type(atLineStart ? CTRL_D : CTRL_D + CTRL_D));
  // A read error on a terminal is ignored: the terminal has hung up, and the SIGHUP that follows is handled elsewhere.
  stdin.on("error", (error) => stdin.isTTY || attachment.fail(new Error(`cannot read stdin: ${error.message}`)));
}
