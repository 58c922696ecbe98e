// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are what marks binary data
// Decodes output, with a short note in place of each run of binary data. A run begins at a line that is thick with
// bytes that no text has, and ends at the last such byte before a good stretch of text.
import { toText, wholeCharacters } from "../text.ts";

const ODD = /[\0-\x06\x10-\x1a\x1c-\x1f\ufffd]/;
/** A lone NUL does not count here, since it separates the names that `find -print0` prints. */
const STRONG_SIGNS = /\0{2,}|[\x01-\x06\x10-\x1a\x1c-\x1f\ufffd]/g;
/** What follows the last odd character of a line. An escape or a CR just after binary data is a part of that data. */
const LAST_ODD = /^.*[\0-\x08\x0b-\x1f\x7f-\x9f\ufffd](?<!\r(?=\n))/s;
const BLOCK_BYTES = 4096;
const SAMPLE_BYTES = 256;
/** This much text ends a run. */
const TEXT_BYTES = 512;
const LF = 0x0a;

export class BinaryFilter {
  /** Some data was replaced by a note. */
  sawBinary = false;
  #runBytes = 0;
  /** What has come since the last odd byte of the run. It joins the run if another follows soon. */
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

  /** Ends the run, if there is one. */
  flush(): string {
    const text = this.pending;
    this.#runBytes = 0;
    this.#undecided = "";
    return this.#pass(text);
  }

  #decodeBlock(block: Uint8Array): string {
    // In the midst of a long run, a sample saves decoding most of each block.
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

/** Text in Latin-1 has a few odd bytes too, and stays readable without them. */
function isBinary(text: string): boolean {
  const signs = text.length - text.replace(STRONG_SIGNS, "").length;
  return signs >= 4 && signs > text.length / 4;
}
