// Writes an emulator's lines out as text with styles. @xterm/addon-serialize does this job too, but it loses bold after
// faint text, a background that was painted by erasing, and the styles of underlines.
import { MAX_CELL_LENGTH } from "@guestwire/protocol/terminal";
import type { IBuffer, IBufferCell, IBufferLine } from "@xterm/headless";
import type { Pen } from "./internals.ts";

export const PLAIN = "\x1b[m";

type Cell = IBufferCell & Pen;

export interface LineRange {
  from: number;
  /** The first line that is left out. */
  to: number;
  cols: number;
  styled: boolean;
}

/**
 * Draws a range of lines. It assumes that the cursor is in the first column with a plain pen, and leaves a plain pen
 * and the cursor at `column` of the last line. It stops early once the text is longer than `maxLength`.
 */
export function drawLines(buffer: IBuffer, range: LineRange, maxLength: number): { text: string; column: number } {
  const { from, to, cols, styled } = range;
  const cell = buffer.getNullCell() as Cell;
  const lines: string[] = [];
  let [length, column, continued] = [0, 0, false];
  let pen = { fg: 0, bg: 0, sequence: PLAIN };
  const changeOfPen = ({ fg, bg }: Cell): string => {
    if (!styled || (fg === pen.fg && bg === pen.bg && !cell.hasExtendedAttrs())) return "";
    const before = pen.sequence;
    pen = { fg, bg, sequence: penSequence(cell) };
    return pen.sequence === before ? "" : pen.sequence;
  };
  for (let y = from; y < to && length <= maxLength; y++) {
    const line = buffer.getLine(y) as IBufferLine;
    const end = endOfContent(line, cols, cell);
    let text = "";
    for (column = 0; column < end; column += cell.getWidth() || 1) {
      line.getCell(column, cell);
      text += changeOfPen(cell) + (column + cell.getWidth() > cols ? " " : charactersOf(cell));
    }
    const next = y + 1 < to ? buffer.getLine(y + 1) : undefined;
    const wraps = next?.isWrapped === true && wrapsInto(next, cols - end, cell);
    if (end < cols && !wraps) {
      line.getCell(cols - 1, cell);
      // A terminal that scrolls in the middle of a long line fills the new row with the pen's background.
      if (styled && (!cell.isBgDefault() || continued)) text += `${changeOfPen(cell)}\x1b[K`;
    }
    if (!wraps) {
      text += (pen.sequence === PLAIN ? "" : PLAIN) + (next ? "\r\n" : "");
      pen = { fg: 0, bg: 0, sequence: PLAIN };
    }
    continued = wraps;
    lines.push(text);
    length += text.length;
  }
  return { text: lines.join(""), column };
}

export function isBlank(buffer: IBuffer, y: number, cols: number): boolean {
  const [line, cell] = [buffer.getLine(y) as IBufferLine, buffer.getNullCell() as Cell];
  return endOfContent(line, cols, cell) === 0 && cell.isBgDefault();
}

export function charactersOf(cell: IBufferCell): string {
  const characters = cell.getWidth() > 0 ? cell.getChars() : "";
  if (characters.length <= MAX_CELL_LENGTH) return characters || " ";
  return characters.slice(0, MAX_CELL_LENGTH).replace(/[\ud800-\udbff]$/, "");
}

/** Returns the sequence that sets this pen, whatever the current one is. */
export function penSequence(pen: Pen): string {
  const underline = pen.getUnderlineStyle();
  const codes = [
    pen.isBold() && 1,
    pen.isDim() && 2,
    pen.isItalic() && 3,
    pen.isUnderline() && (underline > 1 ? `4:${underline}` : 4),
    pen.isBlink() && 5,
    pen.isInverse() && 7,
    pen.isInvisible() && 8,
    pen.isStrikethrough() && 9,
    pen.isOverline() && 53,
    !pen.isFgDefault() && colourCode(30, pen.getFgColor(), pen.getFgColorMode()),
    !pen.isBgDefault() && colourCode(40, pen.getBgColor(), pen.getBgColorMode()),
    underlineColourCode(pen),
  ].filter(Boolean);
  return codes.length > 0 ? `\x1b[0;${codes.join(";")}m` : PLAIN;
}

/** Two of xterm.js's colour modes. The remaining mode is the 16 basic colours. */
const [PALETTE_256, RGB] = [0x2000000, 0x3000000];

function colourCode(base: number, colour: number, mode: number): string {
  if (mode === RGB) return `${base + 8};2;${channelsOf(colour).join(";")}`;
  if (mode === PALETTE_256) return `${base + 8};5;${colour}`;
  return `${colour < 8 ? base + colour : base + 60 + colour - 8}`;
}

/** For an underline with no colour of its own, xterm.js reports the colour of the text. */
function underlineColourCode(pen: Pen): string | undefined {
  const colour = pen.getUnderlineColor();
  if (!pen.hasExtendedAttrs() || colour === pen.getFgColor()) return undefined;
  if (pen.isUnderlineColorRGB()) return `58:2::${channelsOf(colour).join(":")}`;
  return pen.isUnderlineColorPalette() ? `58:5:${colour}` : undefined;
}

function channelsOf(colour: number): number[] {
  return [(colour >> 16) & 0xff, (colour >> 8) & 0xff, colour & 0xff];
}

/**
 * Returns the column from which the rest of the line is blank, in a single background colour. As a side effect, it
 * loads one of the line's cells into `cell`.
 */
function endOfContent(line: IBufferLine, cols: number, cell: Cell): number {
  line.getCell(cols - 1, cell);
  const { bg } = cell;
  for (let end = cols; end > 0; end--) {
    line.getCell(end - 1, cell);
    if (cell.getCode() !== 0 || cell.getWidth() === 0 || cell.bg !== bg) return end;
  }
  return 0;
}

/**
 * Whether a terminal wraps to the line `next` by itself when its first character is written with this many columns
 * left.
 */
function wrapsInto(next: IBufferLine, columnsLeft: number, cell: Cell): boolean {
  next.getCell(0, cell);
  return cell.getCode() !== 0 && columnsLeft < cell.getWidth();
}
