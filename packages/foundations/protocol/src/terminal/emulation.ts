// Sets up an xterm.js terminal so that a program's output can safely be written to it. The agent and the MCP server
// both use this.

/**
 * A program can put any number of combining marks in one cell. At most this many UTF-16 units of a cell are drawn,
 * and a longer cell is never repeated.
 */
export const MAX_CELL_LENGTH = 32;

const FIRST_NEWER_EMOJI = 0x1f300;
const EMOJI = /\p{Emoji_Presentation}/u;
/**
 * Matches the sequences whose count xterm.js handles with a loop: repeating, tabbing, and inserting, deleting or
 * scrolling lines.
 */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a sequence begins with one
const COUNTED = /(?:\x1b\[|\x9b)(\d+)[\d;:]*([bIZLMST^])/g;
const COUNTED_ALONG_A_ROW = "bIZ";

interface Widths {
  readonly version: string;
  wcwidth(code: number): number;
}

/** The parts of xterm.js's `Terminal` that are used here, so that this package need not depend on it. */
interface Xterm {
  unicode: { register(widths: never): void; activeVersion: string };
  parser: { registerCsiHandler(id: { final: string }, handler: () => boolean): unknown };
  buffer: {
    active: {
      baseY: number;
      cursorX: number;
      cursorY: number;
      getLine(y: number): { getCell(x: number): { getChars(): string } | undefined } | undefined;
    };
  };
}

/**
 * Installs the character widths of a `Unicode11Addon`, and gives two columns to the emoji that are newer than Unicode
 * 11.
 */
export function useModernWidths(terminal: Xterm, unicode11: { activate(terminal: never): void }): void {
  const register = (widths: Widths): void => {
    const widthIn11 = widths.wcwidth.bind(widths);
    widths.wcwidth = (code) =>
      code >= FIRST_NEWER_EMOJI && EMOJI.test(String.fromCodePoint(code)) ? 2 : widthIn11(code);
    terminal.unicode.register(widths as never);
    terminal.unicode.activeVersion = widths.version;
  };
  unicode11.activate({ unicode: { register } } as never);
}

/** The sequence that repeats the last character copies its whole cell, so a few bytes could fill any amount of memory. */
export function neverRepeatHugeCells(terminal: Xterm): void {
  // Returning true drops the sequence.
  terminal.parser.registerCsiHandler({ final: "b" }, () => {
    const buffer = terminal.buffer.active;
    const line = buffer.getLine(buffer.baseY + buffer.cursorY);
    return [1, 2].some((back) => (line?.getCell(buffer.cursorX - back)?.getChars().length ?? 0) > MAX_CELL_LENGTH);
  });
}

/** Caps the count of each looping sequence, which could be 2^31, at the screen's width or height. */
export function withBoundedCounts(output: string, { cols, rows }: { cols: number; rows: number }): string {
  return output.replace(
    COUNTED,
    (_sequence, count: string, final: string) =>
      `\x1b[${Math.min(Number(count), COUNTED_ALONG_A_ROW.includes(final) ? cols : rows)}${final}`,
  );
}
