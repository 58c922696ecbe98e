// Manages the local terminal while it shows a guest's terminal.
//
// Live output is written unchanged, but is scanned to learn which modes the program has set, so that they can be undone
// if the CLI leaves before the program does.
//
// After a reattach, the output begins either with a drawing of the screen, which the agent makes, or with history: the
// part of the log that was printed before the CLI attached. History is filtered (see history.ts), because the local
// terminal would answer the old queries in it.

import type { ConnectionEvent, OutputEvent } from "@guestwire/client";
import { SequenceFilter, TerminalModes } from "@guestwire/protocol/terminal";
import { REPORTING_MODES, replayable } from "./history.ts";

const CSI = "\x1b[";
const APPLICATION_KEYS_MODE = 1;
const VISIBLE_CURSOR_MODE = 25;
const FOCUS_MODE = 1004;
const FOCUS_REPORTS = [`${CSI}I`, `${CSI}O`];
/**
 * After a reattach turns focus reports on, a report within this time is taken to be the terminal's reaction to that.
 */
const FOCUS_REPLY_MS = 2000;
/** The control character CAN, which makes a terminal abandon an unfinished escape sequence. */
const CANCEL = "\x18";
const SAVE_TITLE = `${CSI}22;0t`;
const RESTORE_TITLE = `${CSI}23;0t`;
const SHOW_NOTICE = `${SAVE_TITLE}\x1b]2;guestwire: reconnecting\x07`;
/** The title is emptied first, for the terminals that cannot restore a saved one. */
const HIDE_NOTICE = `\x1b]2;\x07${RESTORE_TITLE}`;
/**
 * Resets the text style and character set, shows the cursor, restores the normal cursor keys and keypad, and turns off
 * mouse reports, focus reports, bracketed paste and synchronized output.
 */
const RESET = `${CSI}m\x1b(B\x0f${CSI}?25h${CSI}?1l\x1b>${[1000, 1002, 1003, 1004, 1006, 2004, 2026].map((mode) => `${CSI}?${mode}l`).join("")}`;

/** Turns output events into the bytes to write to the local terminal, and restores that terminal at the end. */
export class Display {
  readonly #modes = new TerminalModes();
  readonly #filter = new SequenceFilter((sequence) => this.#observe(sequence));
  #replaying: boolean;
  #margins = false;
  #originMode = false;
  #titleSaved = false;
  #focusReplyUntil = 0;
  /** Whether the window's title should say that the connection is lost, and whether it does say so. */
  readonly #notice = { wanted: false, shown: false };

  /** `historyEnd` is the position in the log at which the CLI attached. Output before it is history. */
  constructor(private readonly historyEnd: number) {
    this.#replaying = historyEnd > 0;
  }

  /** Returns the event with the bytes to write to the terminal. Live output is not changed. */
  prepare(event: OutputEvent): OutputEvent {
    if (event.stream === "gap") return event;
    const text = Buffer.from(event.bytes.buffer, event.bytes.byteOffset, event.bytes.length).toString("latin1");
    if (event.screen) return { ...event, bytes: Buffer.from(this.#screen(text), "latin1") };
    if (this.#replaying) return { ...event, bytes: Buffer.from(this.#replay(text, event.cursor), "latin1") };
    this.#filter.push(text);
    const notice = this.#updateNotice();
    return notice ? { ...event, bytes: Buffer.from(text + notice, "latin1") } : event;
  }

  /**
   * Shows the state of the connection in the window's title, if a line of text would damage the program's display.
   * Nothing could erase such a line, since the CLI does not know what it covers. Returns false if a line does no harm.
   */
  showConnection(state: ConnectionEvent["state"]): boolean {
    if (!this.#notice.wanted && !this.#isFullScreen() && !this.#filter.unfinished) return false;
    this.#notice.wanted = state === "lost";
    const notice = this.#updateNotice();
    if (notice) process.stdout.write(notice);
    return true;
  }

  /** Returns the bytes that the terminal sent, without the focus report that the reattach itself provoked. */
  keysIn(received: Buffer): Buffer {
    if (performance.now() > this.#focusReplyUntil) return received;
    const at = FOCUS_REPORTS.map((report) => received.indexOf(report)).find((index) => index >= 0);
    if (at === undefined) return received;
    this.#focusReplyUntil = 0;
    return Buffer.concat([received.subarray(0, at), received.subarray(at + CSI.length + 1)]);
  }

  /** Restores the local terminal. If the program `exited` by itself, its modes are left as it set them. */
  leave(exited: boolean): void {
    const title = (this.#notice.shown ? HIDE_NOTICE : "") + (this.#titleSaved ? RESTORE_TITLE : "");
    const text = (exited ? "" : this.#undoing()) + title;
    if (text) process.stdout.write(text);
  }

  /** Some full-screen programs, such as top, draw on the main screen. They hide the cursor or set application keys. */
  #isFullScreen(): boolean {
    const modes = this.#modes;
    return modes.alternate !== undefined || modes.isOn(APPLICATION_KEYS_MODE) || !modes.isOn(VISIBLE_CURSOR_MODE);
  }

  /** Returns the sequence that brings the title up to date. It waits while the output stands inside a sequence. */
  #updateNotice(): string {
    const { wanted, shown } = this.#notice;
    if (wanted === shown || this.#filter.unfinished) return "";
    this.#notice.shown = wanted;
    return wanted ? SHOW_NOTICE : HIDE_NOTICE;
  }

  #screen(drawing: string): string {
    this.#replaying = false;
    this.#titleSaved = true;
    this.#filter.push(drawing);
    this.#expectFocusReply();
    // The drawing needs an empty screen. The window's present content is scrolled into the scrollback instead of
    // erased.
    return `${SAVE_TITLE}${"\n".repeat(process.stdout.rows || 0)}${CSI}H${CSI}J${drawing}`;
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
    // Resetting the scroll margins or origin mode moves the cursor to the top, so each reset also repositions it.
    const margins = this.#margins ? `\x1b7${CSI}r\x1b8` : "";
    const origin = this.#originMode ? `${CSI}?6l${CSI}${process.stdout.rows}H` : "";
    // No newline is needed after the alternate screen, because leaving it puts the cursor back where it was.
    const newLine = this.#modes.alternate ? "" : "\r\n";
    return (this.#filter.unfinished ? CANCEL : "") + margins + origin + this.#modes.undoing + RESET + newLine;
  }
}
