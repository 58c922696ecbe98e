import type { OutputEvent } from "@guestwire/client";
import { SequenceFilter, TerminalModes } from "@guestwire/protocol/terminal";
import { REPORTING_MODES, replayable } from "./history.ts";

const CSI = "\x1b[";
const FOCUS_MODE = 1004;
const FOCUS_REPORTS = [`${CSI}I`, `${CSI}O`];
/** How long after focus reports were turned on the terminal's first one is taken for its reply to that. */
const FOCUS_REPLY_MS = 2000;
/** Ends a sequence that the output was left in the middle of. */
const CANCEL = "\x18";
/** Plain ASCII text, a visible cursor, normal cursor keys and keypad, no reports of mouse, focus or paste, and no held frame. */
const RESET = `${CSI}m\x1b(B\x0f${CSI}?25h${CSI}?1l\x1b>${[1000, 1002, 1003, 1004, 1006, 2004, 2026].map((mode) => `${CSI}?${mode}l`).join("")}`;

/** The local terminal, while it stands in for a guest's: what may be written to it, and how to leave it as it was. */
export class Display {
  readonly #modes = new TerminalModes();
  readonly #filter = new SequenceFilter((sequence) => this.#observe(sequence));
  #replaying: boolean;
  #margins = false;
  #originMode = false;
  #titleSaved = false;
  #focusReplyUntil = 0;

  /** The output before `historyEnd` was printed before the CLI came. */
  constructor(private readonly historyEnd: number) {
    this.#replaying = historyEnd > 0;
  }

  /** The event as it is to be written. Live output is left as it is. */
  prepare(event: OutputEvent): OutputEvent {
    if (event.stream === "gap") return event;
    const text = Buffer.from(event.bytes.buffer, event.bytes.byteOffset, event.bytes.length).toString("latin1");
    if (event.screen) return { ...event, bytes: Buffer.from(this.#screen(text), "latin1") };
    if (this.#replaying) return { ...event, bytes: Buffer.from(this.#replay(text, event.cursor), "latin1") };
    this.#filter.push(text);
    return event;
  }

  /** What the terminal sent, without a focus report that only the reattach has caused. */
  keysIn(received: Buffer): Buffer {
    if (performance.now() > this.#focusReplyUntil) return received;
    const at = FOCUS_REPORTS.map((report) => received.indexOf(report)).find((index) => index >= 0);
    if (at === undefined) return received;
    this.#focusReplyUntil = 0;
    return Buffer.concat([received.subarray(0, at), received.subarray(at + CSI.length + 1)]);
  }

  /** A program that has `exited` by itself has left the terminal as it meant to. */
  leave(exited: boolean): void {
    const text = (exited ? "" : this.#undoing()) + (this.#titleSaved ? `${CSI}23;0t` : "");
    if (text) process.stdout.write(text);
  }

  #screen(drawing: string): string {
    this.#replaying = false;
    this.#titleSaved = true;
    this.#filter.push(drawing);
    this.#expectFocusReply();
    // The drawing needs an empty screen. What the window shows now is scrolled away, and not erased.
    return `${CSI}22;0t${"\n".repeat(process.stdout.rows || 0)}${CSI}H${CSI}J${drawing}`;
  }

  #replay(text: string, cursor: number): string {
    const oldBytes = Math.max(text.length - Math.max(cursor - this.historyEnd, 0), 0);
    const old = this.#filter.push(text.slice(0, oldBytes));
    if (cursor < this.historyEnd) return old;
    this.#replaying = false;
    this.#expectFocusReply();
    const reports = REPORTING_MODES.map((mode) => (this.#modes.isOn(mode) ? `${CSI}?${mode}h` : "")).join("");
    const live = this.#filter.unfinished + text.slice(oldBytes);
    this.#filter.push(text.slice(oldBytes));
    return old + reports + live;
  }

  #expectFocusReply(): void {
    if (this.#modes.isOn(FOCUS_MODE)) this.#focusReplyUntil = performance.now() + FOCUS_REPLY_MS;
  }

  #observe(sequence: string): string {
    this.#modes.observe(sequence);
    if (/^.\[[\d;]*r$/.test(sequence)) this.#margins = true;
    if (/^.\[\?(?:\d*;)*6(?:;\d*)*[hl]$/.test(sequence)) this.#originMode = sequence.endsWith("h");
    return this.#replaying ? replayable(sequence) : "";
  }

  #undoing(): string {
    // Resetting either of these moves the cursor to the top.
    const margins = this.#margins ? `\x1b7${CSI}r\x1b8` : "";
    const origin = this.#originMode ? `${CSI}?6l${CSI}${process.stdout.rows}H` : "";
    // Leaving the alternate screen puts the cursor back where it was.
    const newLine = this.#modes.alternate ? "" : "\r\n";
    return (this.#filter.unfinished ? CANCEL : "") + margins + origin + this.#modes.undoing + RESET + newLine;
  }
}
