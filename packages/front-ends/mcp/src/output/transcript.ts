// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are what needs the emulator
// Renders output as a person would see it on a terminal, in bounded memory. Redraws are collapsed as the bytes arrive,
// and only the result is cut to size, so a warning between thousands of progress updates survives.
//
// Bytes go through three stages: `BinaryFilter` decodes them, `Emulator` applies cursor movement, and `Excerpt` keeps
// the head and the tail of the finished lines.
//
// Most output to a pipe is plain lines, perhaps in colour. Those bypass the emulator, which is a hundred times slower.
// The newest plain lines are held in `#recent`, and are written to the emulator first if a redraw does come.
import { jsonBytes } from "../answer.ts";
import { wholeCharacters } from "../text.ts";
import { BinaryFilter } from "./binary.ts";
import { Emulator, PIPE_SIZE, type TerminalSize } from "./emulator.ts";
import { Excerpt } from "./excerpt.ts";

const COLOURS_AND_CRLF = /\x1b\[[\d;:]*m|\r(?=\n)/g;
const NEEDS_EMULATOR = /[\0-\x08\x0b-\x1f\x7f-\x9f]/;
/** A control sequence, a string such as a window's title, or another escape, that has begun and not ended. */
const UNFINISHED_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)$/;
const MAX_SEQUENCE_BYTES = 2048;
/**
 * After a piece of plain text of this length, the emulator is dropped again. It is also the most that `#recent` holds.
 */
const PLAIN_LENGTH = 16 * 1024;
const ESC = 0x1b;

export class Transcript {
  #binary = new BinaryFilter();
  /** The finished lines, which no redraw can reach any more. */
  #settled: Excerpt;
  /** The text after `#settled`, while there is no emulator. */
  #recent = "";
  #emulator: Emulator | undefined;
  #held: Uint8Array = new Uint8Array();

  /** `terminal` is null for output to a pipe. */
  constructor(
    private readonly maxLength: number,
    readonly terminal: TerminalSize | null,
  ) {
    this.#settled = new Excerpt(maxLength);
  }

  /** How many of the last bytes are an incomplete character or escape sequence, and have not been rendered yet. */
  get heldBytes(): number {
    return this.#held.length;
  }

  get sawBinary(): boolean {
    return this.#binary.sawBinary;
  }

  get isFullScreen(): boolean {
    return this.#emulator?.isFullScreen ?? false;
  }

  get hasApplicationCursorKeys(): boolean {
    return this.#emulator?.hasApplicationCursorKeys ?? false;
  }

  /**
   * The size of the lines so far as JSON. A full-screen program's screen is not counted, since more output replaces it.
   */
  get size(): number {
    const lines = this.isFullScreen ? this.#settled : this.excerpt();
    return jsonBytes(lines.cutTo(this.maxLength).text + this.#binary.pending);
  }

  get lastLine(): string {
    const text = this.#live().trimEnd();
    return text.slice(text.lastIndexOf("\n") + 1);
  }

  async write(bytes: Uint8Array): Promise<void> {
    const all = this.#held.length === 0 ? bytes : Buffer.concat([this.#held, bytes]);
    const whole = wholeSequences(all);
    this.#held = all.subarray(whole.length);
    await this.#show(this.#binary.decode(whole));
  }

  /**
   * Call this before `excerpt`. If the output is `atEnd`, nothing will complete the held bytes, so they are rendered as
   * they are. Otherwise they are dropped, and the caller moves its cursor back by `heldBytes`.
   */
  async flush(atEnd: boolean): Promise<void> {
    const rest = atEnd ? this.#binary.decode(this.#held) : "";
    this.#held = new Uint8Array();
    await this.#show(rest + this.#binary.flush());
  }

  excerpt(): Excerpt {
    return this.#settled.plus(this.#live());
  }

  /** Starts the next answer: forgets the text so far, but keeps the terminal's screen for later output to draw on. */
  markAsShown(): void {
    this.#binary = new BinaryFilter();
    this.#settled = new Excerpt(this.maxLength);
    this.#emulator?.markAsShown();
  }

  #live(): string {
    return this.#emulator?.text() ?? this.#recent;
  }

  async #show(text: string): Promise<void> {
    if (text === "") return;
    const stripped = text.replace(COLOURS_AND_CRLF, "");
    const isPlain = this.terminal === null && !NEEDS_EMULATOR.test(stripped);
    if (isPlain && !this.#emulator) return this.#addPlain(stripped);
    this.#emulator ??= new Emulator(this.terminal, (row) => this.#settled.add(row));
    await this.#emulator.write(this.#recent + text);
    this.#recent = "";
    if (isPlain && stripped.length >= PLAIN_LENGTH) {
      this.#recent = this.#emulator.text();
      this.#emulator = undefined;
    }
  }

  #addPlain(text: string): void {
    const all = this.#recent + text;
    let start = all.length;
    for (let rows = 0; rows < PIPE_SIZE.rows && start > 0; rows++) {
      const lineStart = start < 2 ? 0 : all.lastIndexOf("\n", start - 2) + 1;
      if (all.length - lineStart > PLAIN_LENGTH) break;
      start = lineStart;
    }
    this.#settled.add(all.slice(0, start));
    this.#recent = all.slice(start);
  }
}

/** Leaves out a last character or escape sequence that is not whole yet. */
function wholeSequences(bytes: Uint8Array): Uint8Array {
  const tail = bytes.subarray(-MAX_SEQUENCE_BYTES);
  const unfinished = tail.includes(ESC) && UNFINISHED_SEQUENCE.exec(Buffer.from(tail).toString("latin1"));
  return unfinished ? bytes.subarray(0, -unfinished[0].length) : wholeCharacters(bytes);
}
