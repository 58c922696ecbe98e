// Turns text with cursor movement into plain lines, using xterm.js. It holds one screen, and passes each row that
// scrolls off the top to a callback.
import { neverRepeatHugeCells, useModernWidths, withBoundedCounts } from "@guestwire/protocol/terminal";
import unicode11 from "@xterm/addon-unicode11";
import xterm, { type Terminal } from "@xterm/headless";

export interface TerminalSize {
  cols: number;
  rows: number;
}

/**
 * The screen size for output to a pipe. The rows limit how far back a redraw can reach. Wrapped rows are joined again.
 */
export const PIPE_SIZE: TerminalSize = { cols: 1024, rows: 100 };
/**
 * A terminal turns tabs into spaces. To preserve a pipe's tabs, they pass through the emulator as this noncharacter.
 */
const TAB = "\ufdd0";
/** The size comes from the guest, and each cell takes memory. */
const MAX_SIDE = 1024;
/**
 * The final bytes of the sequences that take a repeat count. `withBoundedCounts` limits their counts. If it misses one,
 * for example because a write ends inside it, a handler drops the sequence when its count is huge.
 */
const COUNTED = "bIZLMST^";

export class Emulator {
  readonly #terminal: Terminal;
  readonly #isPipe: boolean;
  /**
   * The top rows of the screen that an earlier answer has shown. They are left out for as long as they are unchanged.
   */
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
      // xterm.js would log to stdout, which carries the MCP messages.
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

  /** Marks the lines above the cursor as shown. Later text leaves them out, unless they are redrawn. */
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
    // The buffer is circular, so the row after its last one would be its first.
    const goesOn = y + 1 < active.length && active.getLine(y + 1)?.isWrapped;
    return (this.#isPipe ? text.replaceAll(TAB, "\t") : text) + (goesOn ? "" : "\n");
  }

  /** In xterm.js, a handler that returns false only observes the sequence, and one that returns true consumes it. */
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
      // The event also fires on a switch of screens, and when a region below the top scrolls. No row leaves in those
      // cases.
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
