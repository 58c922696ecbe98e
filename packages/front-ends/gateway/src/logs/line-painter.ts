// Shows one line of output as a terminal would: overwritten where the cursor went back, coloured, and with no escape
// codes. A terminal emulator would need the log from its start and a width. This needs neither, and so it does not
// follow the cursor to another line.
import { z } from "@hono/zod-openapi";
import type { StreamName } from "../execs/redaction.ts";
import { applyRendition, Style } from "./style.ts";

export const Span = Style.extend({ text: z.string(), stream: z.enum(["stdout", "stderr"]) });
export type Span = z.infer<typeof Span>;
type Pen = Omit<Span, "text">;

const CONTROL_SEQUENCE = String.raw`\x1b\[(?<parameters>[0-?]*)[ -/]*(?<action>[@-~]|$)`;
const CONTROL_STRING = String.raw`\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?`;
const OTHER_ESCAPE = String.raw`\x1b[ -/]*[0-~]?`;
const CONTROL_CHARACTER = String.raw`[\x00-\x08\x0b-\x1f\x7f-\x9f]`;
const CONTROL = new RegExp([CONTROL_SEQUENCE, CONTROL_STRING, OTHER_ESCAPE, CONTROL_CHARACTER].join("|"), "g");
/** It is anchored, since a control string may be 64 KiB long, and trying each place in one takes seconds. */
const MOVE_OR_ERASE = /^.\[(?:.*[CDG]|0*[1-9].*K)$/;
/** A move to the right stops here, as it would at a terminal's edge, unless the line is longer already. */
const MAX_MOVE_COLUMN = 500;

/** It keeps each stream's style from one line to the next. */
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

/** The text that the painter would show, or undefined if only painting can tell, because the cursor moves. */
export function withoutStyles(text: string): string | undefined {
  let moves = false;
  const plain = text.replaceAll("\r\n", "\n").replace(CONTROL, (control) => {
    moves ||= control === "\r" || control === "\b" || MOVE_OR_ERASE.test(control);
    return "";
  });
  return moves ? undefined : plain;
}
