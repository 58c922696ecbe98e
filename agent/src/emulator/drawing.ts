// Produces a "drawing": the bytes that give a fresh terminal the same state as an emulator. State that a fresh terminal
// has anyway is left out, so the drawing of a few plain lines is just those lines.
import type { TerminalModes } from "@guestwire/protocol/terminal";
import type { IBuffer, IBufferCell, Terminal } from "@xterm/headless";
import { type BufferState, type Charset, internalsOf, type Pen } from "./internals.ts";
import { charactersOf, drawLines, isBlank, PLAIN, penSequence } from "./lines.ts";

const CSI = "\x1b[";
const TAB_COLUMNS = 8;

export interface Detail {
  scrollbackLines: number;
  text: "styled" | "plain" | "none";
}

/** If the drawing would be longer than `maxLength`, the result is truncated and must not be used. */
export function draw(terminal: Terminal, modes: TerminalModes, detail: Detail, maxLength: number): Buffer {
  const { buffers, _inputHandler } = internalsOf(terminal);
  const { normal, active } = terminal.buffer;
  let { text, placed } = content(terminal, normal, detail, maxLength);
  text += modes.restoringKeyboard("main");
  if (active.type === "alternate") {
    // Mode 1049 saves the main screen's cursor by itself. With the other modes, the drawing has to save it.
    const move = modes.alternate === 1049 ? "" : `\x1b7${moveTo(normal.cursorX, normal.cursorY)}`;
    const entering = `${move}${CSI}?${modes.alternate}h`;
    text += `${asSaved(normal, buffers.normal, entering)}${CSI}H${CSI}2J${modes.restoringKeyboard("alternate")}`;
    text += content(terminal, active, detail, maxLength).text;
    placed = false;
  }
  const layout = tabStops(terminal) + savedCursor(active, buffers.active) + margins(terminal);
  if (layout || !placed) text += layout + cursor(terminal);
  const pen = penSequence(_inputHandler._curAttrData);
  text += (pen === PLAIN ? "" : pen) + charsets(terminal);
  // The modes are restored last, because some of them change the effect of writing.
  return Buffer.concat([Buffer.from(text), Buffer.from(modes.restoring, "latin1")]);
}

/** Draws a buffer's text. `placed` is true if that leaves the cursor at its correct position. */
function content(
  { cols, rows }: Terminal,
  buffer: IBuffer,
  detail: Detail,
  maxLength: number,
): { text: string; placed: boolean } {
  if (detail.text === "none") return { text: "", placed: false };
  const { baseY, cursorX, cursorY } = buffer;
  const from = Math.max(baseY - detail.scrollbackLines, 0);
  let to = baseY + rows;
  // Trailing blank rows are left out, unless there is scrollback, which they are needed to push off the screen.
  while (from === baseY && to > baseY + cursorY + 1 && isBlank(buffer, to - 1, cols)) to--;
  const { text, column } = drawLines(buffer, { from, to, cols, styled: detail.text === "styled" }, maxLength);
  return { text, placed: to === baseY + cursorY + 1 && column === cursorX };
}

function moveTo(x: number, y: number): string {
  return `${CSI}${y + 1};${x + 1}H`;
}

function savedCursor(buffer: IBuffer, state: BufferState): string {
  const { savedX, savedY, savedCurAttrData, savedCharset } = state;
  const fresh = savedX === 0 && savedY <= buffer.baseY && savedCurAttrData.isAttributeDefault() && !savedCharset;
  return fresh ? "" : asSaved(buffer, state, "\x1b7");
}

/**
 * Sets the cursor, pen and character set to their saved values, and then writes `saving`, the sequence that saves them.
 */
function asSaved(buffer: IBuffer, state: BufferState, saving: string): string {
  const move = moveTo(state.savedX, Math.max(state.savedY - buffer.baseY, 0));
  const charset = `\x1b(${nameOf(state.savedCharset)}`;
  return `${move}${penSequence(state.savedCurAttrData)}${charset}${saving}\x1b(B${PLAIN}`;
}

function tabStops(terminal: Terminal): string {
  const { tabs } = internalsOf(terminal).buffers.active;
  const columns = Array.from({ length: terminal.cols - 1 }, (_, index) => index + 1);
  if (columns.every((x) => Boolean(tabs[x]) === (x % TAB_COLUMNS === 0))) return "";
  return `${CSI}3g${columns.map((x) => (tabs[x] ? `${CSI}${x + 1}G\x1bH` : "")).join("")}`;
}

function margins(terminal: Terminal): string {
  const { scrollTop, scrollBottom } = internalsOf(terminal).buffers.active;
  const whole = scrollTop === 0 && scrollBottom === terminal.rows - 1;
  return (whole ? "" : `${CSI}${scrollTop + 1};${scrollBottom + 1}r`) + (terminal.modes.originMode ? `${CSI}?6h` : "");
}

function cursor(terminal: Terminal): string {
  const { cols, buffer, modes } = terminal;
  const { cursorX, cursorY, baseY } = buffer.active;
  const y = cursorY - (modes.originMode ? internalsOf(terminal).buffers.active.scrollTop : 0);
  if (cursorX < cols) return moveTo(cursorX, y);
  // The cursor is past the last column, waiting to wrap. The only way to reach that state is to write the last cell
  // again.
  const line = buffer.active.getLine(baseY + cursorY);
  const x = line?.getCell(cols - 1)?.getWidth() === 0 ? cols - 2 : cols - 1;
  const cell = line?.getCell(x) as IBufferCell & Pen;
  return moveTo(x, y) + penSequence(cell) + charactersOf(cell) + PLAIN;
}

function charsets(terminal: Terminal): string {
  const { glevel, charset, _charsets } = internalsOf(terminal)._charsetService;
  const designations = [..."()*+"].map((slot, level) => {
    const name = nameOf(level === glevel ? charset : _charsets[level]);
    return name === "B" ? "" : `\x1b${slot}${name}`;
  });
  return designations.join("") + ["", "\x0e", "\x1bn", "\x1bo"][glevel];
}

/** Names a character set: line drawing, British or ASCII. Today's terminals lack the other national sets. */
function nameOf(charset: Charset): string {
  if (charset?.q === "─") return "0";
  return charset?.["#"] === "£" ? "A" : "B";
}
