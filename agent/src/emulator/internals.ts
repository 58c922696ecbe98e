// The state of @xterm/headless that its public API does not expose. The package's version is pinned, and
// emulator.test.ts exercises all of this.
import type { IBufferCell, Terminal } from "@xterm/headless";

/** The colours and styles of a cell, or those in which the next character will be written. */
export interface Pen extends Omit<IBufferCell, "getWidth" | "getChars" | "getCode"> {
  /** `fg` and `bg` together encode the whole pen, except the underline's style and colour. Both are 0 by default. */
  fg: number;
  bg: number;
  hasExtendedAttrs(): number;
  getUnderlineStyle(): number;
  getUnderlineColor(): number;
  isUnderlineColorRGB(): boolean;
  isUnderlineColorPalette(): boolean;
}

/**
 * Maps each character that a terminal's character set replaces to its replacement. Undefined stands for plain ASCII.
 */
export type Charset = Record<string, string | undefined> | undefined;

export interface BufferState {
  scrollTop: number;
  scrollBottom: number;
  tabs: Record<number, boolean | undefined>;
  savedX: number;
  /** Counted from the first line of the scrollback. */
  savedY: number;
  savedCurAttrData: Pen;
  savedCharset: Charset;
}

interface Internals {
  /** Writes synchronously. The public `write` uses timers, and chooses its own slice length. */
  writeSync(bytes: Uint8Array): void;
  buffers: Record<"normal" | "active", BufferState>;
  _inputHandler: { _curAttrData: Pen };
  _charsetService: { glevel: number; charset: Charset; _charsets: Charset[] };
}

export function internalsOf(terminal: Terminal): Internals {
  return (terminal as unknown as { _core: Internals })._core;
}
