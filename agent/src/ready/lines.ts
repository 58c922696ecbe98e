// Cuts one stream's bytes into the lines that a person would see: ended by LF, CRLF or CR, and without escape sequences.

/** A longer line is given in parts. */
export const MAX_LINE_BYTES = 8 * 1024;
/** Each part repeats this much of the one before it, so that whatever is no longer lies whole in some part. */
export const OVERLAP_BYTES = 1024;
/** Stands where a line goes on, so that "^" and "$" do not match there. */
const CUT_MARK = "…";

/** Control sequences, control strings such as titles and links, short escapes, and the bell and shift characters. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are its subject
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b]*\x07?|[ -/]*[0-~]?)|[\x07\x0e\x0f]/g;
const NOT_PLAIN = /[^\t -~]/;

/** Bytes are held as Latin-1 strings, in which an index is an offset. Only a whole line is read as UTF-8. */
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

  /** Gives each line that `bytes` completes, and how many of `bytes` have been used up by then. */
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
    // Neither the LF of a CRLF nor a CR that only returns to the margin ends a line of its own.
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
