// The entry point of guestwire-agent-emulator.cjs. It is bundled separately, so that an agent loads it only when it
// needs a terminal's screen. Output is passed in as Latin-1 text, with one character for each byte.
import { setImmediate } from "node:timers/promises";
import { MAX_DRAWING_BYTES } from "@guestwire/protocol/limits";
import {
  isString,
  neverRepeatHugeCells,
  SequenceFilter,
  TerminalModes,
  useModernWidths,
  withBoundedCounts,
} from "@guestwire/protocol/terminal";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import xterm, { type Terminal } from "@xterm/headless";
import { type Detail, draw } from "./drawing.ts";
import { internalsOf } from "./internals.ts";
import { endOfScrolling, skipScrolledLines } from "./scrolling.ts";
import type { TerminalSize } from "./terminal-size.ts";

/** A larger terminal is emulated as if it had this size. */
const MAX_SIZE = { cols: 1000, rows: 250 };
const SCROLLBACK_LINES = 1000;
const CELL_BYTES = 12;
const LINE_BYTES = 512;
/** After emulating for this long, it yields to the event loop. */
const TIME_SLICE_MS = 2;
/**
 * Output is written in slices, and the clock is checked between them. Four bytes can erase every cell, so a larger
 * screen gets smaller slices.
 */
const SLICE = { minBytes: 64, maxBytes: 4096, bytesTimesCells: 8_000_000 };

export class Emulator {
  /** Called with the reply that a terminal would send to each query in the output. */
  onAnswer: ((answer: string) => void) | undefined;
  readonly #terminal: Terminal;
  readonly #modes = new TerminalModes();
  readonly #filter = new SequenceFilter((sequence) => this.#sanitize(sequence));

  /** Estimates the most memory that the cells of a terminal of this size take. */
  static bytesFor(size: TerminalSize): number {
    const { cols, rows } = bounded(size);
    return (SCROLLBACK_LINES + 2 * rows) * (cols * CELL_BYTES + LINE_BYTES);
  }

  constructor(size: TerminalSize) {
    const options = { ...bounded(size), scrollback: SCROLLBACK_LINES, allowProposedApi: true };
    this.#terminal = new xterm.Terminal({ ...options, logLevel: "off" });
    useModernWidths(this.#terminal, new Unicode11Addon());
    neverRepeatHugeCells(this.#terminal);
    this.#terminal.onData((answer) => this.onAnswer?.(answer));
  }

  get size(): TerminalSize {
    return { cols: this.#terminal.cols, rows: this.#terminal.rows };
  }

  /** An incomplete sequence or character at the end of the output, which has had no effect yet. */
  get unfinished(): string {
    return this.#filter.unfinished;
  }

  async write(output: string): Promise<void> {
    const { cols, rows } = this.#terminal;
    const sliceBytes = Math.min(
      Math.max(Math.floor(SLICE.bytesTimesCells / (cols * rows)), SLICE.minBytes),
      SLICE.maxBytes,
    );
    let yieldAt = performance.now() + TIME_SLICE_MS;
    for (let at = 0, searchedTo = 0; at < output.length; at += sliceBytes) {
      if (at >= searchedTo && this.#scrollsFreely()) {
        searchedTo = endOfScrolling(output, at);
        const passed = skipScrolledLines(output.slice(at, searchedTo), SCROLLBACK_LINES + 2 * rows);
        if (passed) await this.write(passed.pen);
        at += passed?.length ?? 0;
      }
      const sanitized = this.#filter.push(output.slice(at, at + sliceBytes));
      internalsOf(this.#terminal).writeSync(Buffer.from(sanitized, "latin1"));
      if (performance.now() < yieldAt) continue;
      await setImmediate();
      yieldAt = performance.now() + TIME_SLICE_MS;
    }
  }

  resize(size: TerminalSize): void {
    const { cols, rows } = bounded(size);
    this.#terminal.resize(cols, rows);
  }

  /**
   * Draws the screen. While the drawing is too large or `fits` refuses it, this leaves out the scrollback, then the
   * styles, and then the text.
   */
  draw(scrollbackLines = SCROLLBACK_LINES, fits: (bytes: number) => boolean = () => true): Buffer {
    const drawing = (detail: Detail): Buffer => draw(this.#terminal, this.#modes, detail, MAX_DRAWING_BYTES);
    const details: Detail[] = [
      { scrollbackLines, text: "styled" },
      { scrollbackLines: 0, text: "styled" },
      { scrollbackLines: 0, text: "plain" },
    ];
    for (const detail of details) {
      const bytes = drawing(detail);
      if (bytes.length + this.unfinished.length <= MAX_DRAWING_BYTES && fits(bytes.length)) return bytes;
    }
    return drawing({ scrollbackLines: 0, text: "none" });
  }

  dispose(): void {
    this.#terminal.dispose();
  }

  /**
   * Makes a sequence safe to emulate. Control strings, such as titles and images, draw nothing and are dropped. Counts
   * are capped.
   */
  #sanitize(sequence: string): string {
    this.#modes.observe(sequence);
    return isString(sequence) ? "" : withBoundedCounts(sequence, this.#terminal);
  }

  #scrollsFreely(): boolean {
    const { scrollTop, scrollBottom } = internalsOf(this.#terminal).buffers.active;
    return this.unfinished === "" && scrollTop === 0 && scrollBottom === this.#terminal.rows - 1;
  }
}

/** The emulator needs two columns, for a wide character. */
function bounded({ cols, rows }: TerminalSize): TerminalSize {
  return { cols: Math.min(Math.max(cols, 2), MAX_SIZE.cols), rows: Math.min(rows, MAX_SIZE.rows) };
}
