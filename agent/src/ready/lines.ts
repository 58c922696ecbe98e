// Cuts one stream's bytes into the lines that a person would see: ended by LF, CRLF or CR, and without escape sequences.

/** A longer line is split into parts. */
export const MAX_LINE_BYTES = 8 * 1024;
/** Consecutive parts overlap by this much, so that any text up to this length lies wholly within one part. */
export const OVERLAP_BYTES = 1024;
/** Marks where a line was cut, so that "^" and "$" do not match there. */
const CUT_MARK = "…";

/** Control sequences, control strings such as titles and links, short escapes, and the bell and shift characters. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are its subject
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b]*\x07?|[ -/]*[0-~]?)|[\x07\x0e\x0f]/g;
const NOT_PLAIN = /[^\t -~]/;

/**
 * Bytes are held as Latin-1 strings, in which an index is a byte offset. A line is decoded as UTF-8 only when it is
 * returned.
 */
export class Lines {
  #unfinished = "";
  #lacksStart: boolean;
  #afterCarriageReturn = false;

  constructor({ beginsInsideLine = false } = {}) {
    this.#lacksStart = beginsInsideLine;
  }

  /** The line that has begun and not ended, if there is one. */
  get unfinished(): string | undefined {
    return this.#unfinished === "" ? undefined : this.#visible(this.#unfinished);
  }

  /** Yields each line that `bytes` completes, with the number of bytes consumed up to its end. */
  *take(bytes: string): Generator<{ line: string; used: number }> {
    const lineEnds = /[\r\n]/g;
    for (let used = 0; used < bytes.length; ) {
      lineEnds.lastIndex = used;
      const end = lineEnds.test(bytes) ? lineEnds.lastIndex - 1 : bytes.length;
      const room = MAX_LINE_BYTES - this.#unfinished.length;
      const taken = Math.min(end - used, room);
      this.#unfinished += bytes.slice(used, used + taken);
      used += taken;
      if (used < end) {
        yield { line: this.#cutPart(), used };
      } else if (end < bytes.length) {
        const line = this.#endLine(bytes[used++] === "\r");
        if (line !== undefined) yield { line, used };
      }
    }
  }

  #cutPart(): string {
    const part = this.#visible(this.#unfinished) + CUT_MARK;
    this.#unfinished = this.#unfinished.slice(-OVERLAP_BYTES);
    this.#lacksStart = true;
    return part;
  }

  #endLine(byCarriageReturn: boolean): string | undefined {
    // The LF of a CRLF does not end a second line, and a CR at the start of a line ends none.
    const isLine = this.#unfinished !== "" || !(byCarriageReturn || this.#afterCarriageReturn);
    const line = isLine ? this.#visible(this.#unfinished) : undefined;
    this.#afterCarriageReturn = byCarriageReturn && (isLine || this.#afterCarriageReturn);
    this.#unfinished = "";
    this.#lacksStart = false;
    return line;
  }

  #visible(bytes: string): string {
    const text = NOT_PLAIN.test(bytes)
      ? Buffer.from(bytes, "latin1")
          .toString()
          .replace(ESCAPES, "")
          .replace(/^\ufeff/, "")
      : bytes;
    return this.#lacksStart ? CUT_MARK + text : text;
  }
}
