// Turns text with cursor movement into lines, with xterm.js. It keeps one screen, and hands over each row that scrolls off.
import { neverRepeatHugeCells, useModernWidths, withBoundedCounts } from "@guestwire/protocol/terminal";
import unicode11 from "@xterm/addon-unicode11";
import xterm, { type Terminal } from "@xterm/headless";

export interface TerminalSize {
  cols: number;
  rows: number;
}

/** Output to a pipe has no size. This says how far back a redraw can reach. Rows that wrap are joined again. */
export const PIPE_SIZE: TerminalSize = { cols: 1024, rows: 100 };
/** A terminal keeps no tabs, so those of a pipe pass through it as this, which Unicode reserves for a program's own use. */
const TAB = "\ufdd0";
/** The size comes from the guest, and each cell takes memory. */
const MAX_SIDE = 1024;
/** The sequences of `withBoundedCounts`. One that it misses, as when a write ends inside it, is dropped if its count is huge. */
const COUNTED = "bIZLMST^";

export class Emulator {
  readonly #terminal: Terminal;
  readonly #isPipe: boolean;
  /** The rows at the top that an earlier answer has shown. They are left out while they stay the same. */
  #shown: string[] = [];
  #scrollsFromTop = true;

  /** Without a size, the text was written to a pipe. */
  constructor(
    size: TerminalSize | null,
    private readonly onScrolledOff: (text: string) => void,
  ) {
    const { cols, rows } = size ?? PIPE_SIZE;
    this.#isPipe = size === null;
    this.#terminal = new xterm.Terminal({
      cols: Math.min(cols, MAX_SIDE),
      rows: Math.min(rows, MAX_SIDE),
      scrollback: 1,
      convertEol: this.#isPipe,
      allowProposedApi: true,
      // Its log would go to stdout, which carries the protocol.
      logLevel: "off",
    });
    useModernWidths(this.#terminal, new unicode11.Unicode11Addon());
    neverRepeatHugeCells(this.#terminal);
    this.#watchSequences();
    this.#watchScrolling();
  }

  /** A program such as an editor has taken over the screen. */
  get isFullScreen(): boolean {
    return this.#terminal.buffer.active.type === "alternate";
  }

  get hasApplicationCursorKeys(): boolean {
    return this.#terminal.modes.applicationCursorKeysMode;
  }

  write(text: string): Promise<void> {
    const bounded = withBoundedCounts(this.#isPipe ? text.replaceAll("\t", TAB) : text, this.#terminal);
    return new Promise((resolve) => this.#terminal.write(bounded, resolve));
  }

  /** The screen, down to its last text or the cursor. */
  text(): string {
    const { baseY, cursorY } = this.#terminal.buffer.active;
    const rows = Array.from({ length: this.#terminal.rows }, (_, y) => this.#row(baseY + y));
    if (this.isFullScreen)
      return rows
        .map((row) => row.trimEnd())
        .join("\n")
        .trimEnd();
    const last = Math.max(
      cursorY,
      rows.findLastIndex((row) => row !== "\n"),
    );
    const first = rows.findIndex((row, y) => row !== this.#shown[y]);
    return rows
      .slice(first, last + 1)
      .join("")
      .replace(/\n$/, "");
  }

  /** From now on, leaves out the lines above the cursor's, unless they are redrawn. */
  markAsShown(): void {
    if (this.isFullScreen) return;
    const { baseY, cursorY } = this.#terminal.buffer.active;
    const above = Array.from({ length: cursorY }, (_, y) => this.#row(baseY + y));
    this.#shown = above.slice(0, above.findLastIndex((row) => row.endsWith("\n")) + 1);
  }

  /** A row's text, with a line end unless the line goes on in the next row. */
  #row(y: number): string {
    const { active } = this.#terminal.buffer;
    const text = active.getLine(y)?.translateToString(true) ?? "";
    // Past its end, the buffer begins again.
    const goesOn = y + 1 < active.length && active.getLine(y + 1)?.isWrapped;
    return (this.#isPipe ? text.replaceAll(TAB, "\t") : text) + (goesOn ? "" : "\n");
  }

  /** A handler that returns false only looks on, and one that returns true drops the sequence. */
  #watchSequences(): void {
    const { parser } = this.#terminal;
    for (const final of COUNTED) parser.registerCsiHandler({ final }, ([count]) => Number(count) > MAX_SIDE);
    parser.registerCsiHandler({ final: "r" }, ([top]) => {
      if (!this.isFullScreen) this.#scrollsFromTop = !(Number(top) > 1);
      return false;
    });
    parser.registerCsiHandler({ final: "J" }, ([part]) => {
      if (part === 2 && !this.isFullScreen) this.#shown = [];
      return false;
    });
    const onReset = (): boolean => {
      this.#scrollsFromTop = true;
      return false;
    };
    parser.registerEscHandler({ final: "c" }, onReset);
    parser.registerCsiHandler({ intermediates: "!", final: "p" }, onReset);
  }

  #watchScrolling(): void {
    let wasFullScreen = false;
    this.#terminal.onScroll(() => {
      // The event also comes for a change of screens, and for scrolling in a region lower down. No row leaves then.
      const switched = wasFullScreen !== this.isFullScreen;
      wasFullScreen = this.isFullScreen;
      if (switched || !this.#scrollsFromTop || this.#terminal.buffer.active.baseY === 0) return;
      const row = this.#row(0);
      if (row === this.#shown.shift()) return;
      this.#shown = [];
      this.onScrolledOff(row);
    });
  }
}
