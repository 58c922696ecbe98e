// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are what marks binary data
// Decodes output as text, and replaces each run of binary data with a short note.
//
// An odd character is one that text does not contain: most control characters, and U+FFFD, which stands for invalid
// UTF-8. A run begins at a line in which over a quarter of the characters are odd. It ends at the last odd character
// that is followed by TEXT_BYTES of text.
import { toText, wholeCharacters } from "../text.ts";

const ODD = /[\0-\x06\x10-\x1a\x1c-\x1f\ufffd]/;
/**
 * The odd characters that can start a run. A single NUL cannot, since it separates the names that `find -print0`
 * prints.
 */
const RUN_STARTERS = /\0{2,}|[\x01-\x06\x10-\x1a\x1c-\x1f\ufffd]/g;
/** Matches a line up to its last control or odd character. An Escape or a CR after binary data counts as part of it. */
const LAST_ODD = /^.*[\0-\x08\x0b-\x1f\x7f-\x9f\ufffd](?<!\r(?=\n))/s;
const BLOCK_BYTES = 4096;
const SAMPLE_BYTES = 256;
/** A run of binary data ends after this many bytes of plain text. */
const TEXT_BYTES = 512;
const LF = 0x0a;

export class BinaryFilter {
  /** Some data was replaced by a note. */
  sawBinary = false;
  #runBytes = 0;
  /** The text since the run's last odd character. It becomes part of the run if another odd character follows soon. */
  #undecided = "";
  #atLineStart = true;

  /** `bytes` must end with a whole character. */
  decode(bytes: Uint8Array): string {
    let text = "";
    for (let at = 0; at < bytes.length; ) {
      const end = at + BLOCK_BYTES;
      const block = end < bytes.length ? wholeCharacters(bytes.subarray(at, end)) : bytes.subarray(at);
      text += this.#decodeBlock(block);
      at += block.length;
    }
    return text;
  }

  /** What `flush` would give. */
  get pending(): string {
    if (this.#runBytes === 0) return "";
    return `${this.#atLineStart ? "" : "\r\n"}[${this.#runBytes} bytes of binary data]\r\n${this.#undecided}`;
  }

  /** Ends the current run of binary data, if there is one, and returns the note that replaces it. */
  flush(): string {
    const text = this.pending;
    this.#runBytes = 0;
    this.#undecided = "";
    return this.#pass(text);
  }

  #decodeBlock(block: Uint8Array): string {
    // Inside a run, if the end of the block is binary too, the whole block joins the run without being decoded.
    if (this.#runBytes > 0 && block.length > SAMPLE_BYTES && isBinary(toText(block.subarray(-SAMPLE_BYTES)))) {
      this.#addToRun(block.length - SAMPLE_BYTES);
      return this.#decodeLines(block.subarray(-SAMPLE_BYTES));
    }
    const text = toText(block);
    return this.#runBytes === 0 && !ODD.test(text) ? this.#pass(text) : this.#decodeLines(block);
  }

  #decodeLines(bytes: Uint8Array): string {
    let text = "";
    for (let at = 0; at < bytes.length; ) {
      const end = bytes.indexOf(LF, at) + 1 || bytes.length;
      text += this.#decodeLine(bytes.subarray(at, end));
      at = end;
    }
    return text;
  }

  #decodeLine(bytes: Uint8Array): string {
    const line = toText(bytes);
    if (this.#runBytes > 0 ? ODD.test(line) : isBinary(line)) {
      const rest = line.replace(LAST_ODD, "");
      this.#addToRun(bytes.length - Buffer.byteLength(rest));
      this.#undecided = rest;
    } else if (this.#runBytes > 0) this.#undecided += line;
    else return this.#pass(line.replaceAll("\0", "␀"));
    return this.#undecided.length < TEXT_BYTES ? "" : this.flush();
  }

  #addToRun(bytes: number): void {
    this.sawBinary = true;
    this.#runBytes += Buffer.byteLength(this.#undecided) + bytes;
    this.#undecided = "";
  }

  #pass(text: string): string {
    if (text !== "") this.#atLineStart = text.endsWith("\n");
    return text;
  }
}

/** Latin-1 text has a few odd characters too, but is still readable, so a line is binary only if it has many. */
function isBinary(text: string): boolean {
  const oddCount = text.length - text.replace(RUN_STARTERS, "").length;
  return oddCount >= 4 && oddCount > text.length / 4;
}
