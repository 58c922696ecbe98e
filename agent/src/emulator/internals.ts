// The state of @xterm/headless that its public API leaves out. Its version is pinned, and emulator.test.ts uses all of this.
import type { IBufferCell, Terminal } from "@xterm/headless";

/** The colours and styles of a cell, or those in which the next character will be written. */
export interface Pen extends Omit<IBufferCell, "getWidth" | "getChars" | "getCode"> {
  /** With `bg`, all of the pen but the underline's style and colour. Both are 0 by default. */
  fg: number;
  bg: number;
  hasExtendedAttrs(): number;
  getUnderlineStyle(): number;
  getUnderlineColor(): number;
  isUnderlineColorRGB(): boolean;
  isUnderlineColorPalette(): boolean;
}

/** The characters that a set replaces. Undefined is ASCII. */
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
  /** The public `write` works in timers, in slices of a length that it chooses. */
  writeSync(bytes: Uint8Array): void;
  buffers: Record<"normal" | "active", BufferState>;
  _inputHandler: { _curAttrData: Pen };
  _charsetService: { glevel: number; charset: Charset; _charsets: Charset[] };
}

export function internalsOf(terminal: Terminal): Internals {
  return (terminal as unknown as { _core: Internals })._core;
}
