// Renders one line of output as a terminal would show it: text is overwritten where the cursor moved back, colours are
// applied, and escape sequences are removed. A full terminal emulator would need the whole log and a width. This needs
// neither, at the price of ignoring cursor moves to other lines.
import { z } from "@hono/zod-openapi";
import type { StreamName } from "../execs/redaction.ts";
import { applyRendition, Style } from "./style.ts";

export const Span = Style.extend({ text: z.string(), stream: z.enum(["stdout", "stderr"]) });
export type Span = z.infer<typeof Span>;
/** The style and the stream of a piece of text. */
type Pen = Omit<Span, "text">;

const CONTROL_SEQUENCE = String.raw`\x1b\[(?<parameters>[0-?]*)[ -/]*(?<action>[@-~]|$)`;
const CONTROL_STRING = String.raw`\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?`;
const OTHER_ESCAPE = String.raw`\x1b[ -/]*[0-~]?`;
const CONTROL_CHARACTER = String.raw`[\x00-\x08\x0b-\x1f\x7f-\x9f]`;
const CONTROL = new RegExp([CONTROL_SEQUENCE, CONTROL_STRING, OTHER_ESCAPE, CONTROL_CHARACTER].join("|"), "g");
/**
 * The pattern is anchored because a control string can be 64 KiB long, and an unanchored search in one takes seconds.
 */
const MOVE_OR_ERASE = /^.\[(?:.*[CDG]|0*[1-9].*K)$/;
/** A move to the right stops here, as it would at a terminal's edge, unless the line is longer already. */
const MAX_MOVE_COLUMN = 500;

/** Renders lines one after another. Each stream's style carries over from one line to the next. */
export class LinePainter {
  readonly #pens: Record<StreamName, Pen> = { stdout: { stream: "stdout" }, stderr: { stream: "stderr" } };
  #characters: (string | undefined)[] = [];
  #cellPens: (Pen | undefined)[] = [];
  #column = 0;

  /** `text` has no newline. */
  write(stream: StreamName, text: string): void {
    let at = 0;
    for (const match of text.matchAll(CONTROL)) {
      this.#print(stream, text.slice(at, match.index));
      at = match.index + match[0].length;
      const { parameters = "", action } = match.groups ?? {};
      if (match[0] === "\r") this.#column = 0;
      else if (match[0] === "\b") this.#column = Math.max(this.#column - 1, 0);
      else if (action && /^[\d;:]*$/.test(parameters)) this.#act(stream, action, parameters);
    }
    this.#print(stream, text.slice(at));
  }

  /** Returns the line, and begins the next. */
  takeLine(): Span[] {
    const spans: Span[] = [];
    let lastPen: Pen | undefined;
    for (let column = 0; column < this.#characters.length; column++) {
      const [pen, last] = [this.#cellPens[column], spans.at(-1)];
      const text = this.#characters[column] ?? " ";
      if (last && pen === lastPen) last.text += text;
      else spans.push({ ...(pen ?? { stream: "stdout" }), text });
      lastPen = pen;
    }
    [this.#characters, this.#cellPens, this.#column] = [[], [], 0];
    return spans;
  }

  #print(stream: StreamName, text: string): void {
    for (const character of text) {
      this.#characters[this.#column] = character;
      this.#cellPens[this.#column++] = this.#pens[stream];
    }
  }

  #act(stream: StreamName, action: string, parameters: string): void {
    const count = Number.parseInt(parameters, 10) || 0;
    if (action === "m") this.#pens[stream] = { ...applyRendition(this.#pens[stream], parameters), stream };
    else if (action === "C") this.#moveTo(this.#column + (count || 1));
    else if (action === "D") this.#moveTo(this.#column - (count || 1));
    else if (action === "G") this.#moveTo(count - 1);
    else if (action === "K") this.#erase(count);
  }

  #moveTo(column: number): void {
    this.#column = Math.min(Math.max(column, 0), Math.max(this.#characters.length, MAX_MOVE_COLUMN));
  }

  /** Part 0 is from the cursor on, 1 up to the cursor, and 2 the whole line. */
  #erase(part: number): void {
    for (const cells of [this.#characters, this.#cellPens]) {
      if (part === 1) cells.fill(undefined, 0, Math.min(this.#column + 1, MAX_MOVE_COLUMN));
      else cells.length = part === 0 ? Math.min(cells.length, this.#column) : 0;
    }
  }
}

/**
 * A fast path: returns the text that the painter would show, or undefined if the cursor moves and painting is needed.
 */
export function withoutStyles(text: string): string | undefined {
  let moves = false;
  const plain = text.replaceAll("\r\n", "\n").replace(CONTROL, (control) => {
    moves ||= control === "\r" || control === "\b" || MOVE_OR_ERASE.test(control);
    return "";
  });
  return moves ? undefined : plain;
}
