// Finds the escape sequences in a terminal's output. Text here has one character for each byte, as Latin-1 gives it.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject

/** A longer sequence, such as an image, is skipped without being buffered. */
const MAX_SEQUENCE_BYTES = 4096;
/** For each kind of sequence, an opening that makes a terminal ignore the rest of the sequence. */
const MEANINGLESS = { control: "\x1b[0?", command: "\x1b]9999;", string: "\x1bX", short: "\x1b///" };
const MEANINGLESS_STARTS = Object.values(MEANINGLESS);

/** A control sequence, an operating system command, another string, or a short sequence. Each may lack its end. */
const SEQUENCE =
  /\x1b(?:\[[^\x18\x1a\x1b\x40-\x7e\x80-\xff]*[\x40-\x7e]?|\][^\x07\x18\x1a\x1b]*(?:\x07|\x1b\\|\x1b$)?|[PX^_k][^\x18\x1a\x1b]*(?:\x1b\\|\x1b$)?|[\x20-\x2f]*[\x30-\x7e]?)/g;
const SEQUENCE_OR_SIGNAL = new RegExp(`${SEQUENCE.source}|[\\x05\\x07]`, "g");
const WHOLE = /^\x1b(?:\[.*[\x40-\x7e]|\].*\x07|[\]PX^_k].*\x1b\\|[\x20-\x2f]+[\x30-\x7e]|(?![[\]PX^_k])[\x30-\x7e])$/s;
const CONTROLS = /[\x00-\x1a\x1c-\x1f\x7f]/g;
const UNFINISHED_CHARACTER = /(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/;
/**
 * Some terminals treat U+0080 to U+009F as the start of a sequence. A lone 0xC2 is matched too, because the next byte
 * could turn it into one of those.
 */
const EIGHT_BIT_CONTROL = /\xc2(?![\xa0-\xbf])[\x80-\x9f]?/g;

/**
 * Passes text on, and each whole sequence through `rewrite`, however the output is cut into pieces. It drops bells, the
 * answerback request, and sequences that are broken or too long.
 */
export class SequenceFilter {
  constructor(
    private readonly rewrite: (sequence: string) => string,
    /**
     * The start of a sequence or character that is still incomplete. If the sequence is too long to keep, this holds a
     * short opening from MEANINGLESS instead, which ends with the same terminator and has no effect.
     */
    public unfinished = "",
  ) {}

  push(piece: string): string {
    const text = this.unfinished + piece;
    this.unfinished = "";
    let passed = text.replace(SEQUENCE_OR_SIGNAL, (found: string, at: number) => {
      if (WHOLE.test(found)) return isTooLong(found) ? "" : this.#rewriteWhole(found);
      if (found[0] === "\x1b" && at + found.length === text.length)
        this.unfinished = found.length > MAX_SEQUENCE_BYTES ? meaninglessStart(found) : found;
      return "";
    });
    const character = this.unfinished ? undefined : UNFINISHED_CHARACTER.exec(text.slice(-3))?.[0];
    if (character && passed.endsWith(character)) {
      this.unfinished = character;
      passed = passed.slice(0, -character.length);
    }
    return passed.replace(EIGHT_BIT_CONTROL, "");
  }

  /** A terminal acts on the control characters in the middle of a control sequence as if they had come before it. */
  #rewriteWhole(sequence: string): string {
    const controls = sequence[1] === "[" ? sequence.match(CONTROLS) : null;
    if (!controls) return this.rewrite(sequence);
    return controls.join("").replace(/[\x05\x07]/g, "") + this.rewrite(sequence.replace(CONTROLS, ""));
  }
}

/** Returns the index after the last printed character of `text`. Only sequences and control characters follow it. */
export function endOfPrinting(text: string): number {
  const repeatsCharacter = (found: string): boolean => found[1] === "[" && found.endsWith("b");
  const blanked = text.replace(SEQUENCE, (found) => (repeatsCharacter(found) ? found : "\0".repeat(found.length)));
  let end = blanked.length;
  while (end > 0 && blanked.charCodeAt(end - 1) < 0x20) end--;
  return end;
}

export function isString(sequence: string): boolean {
  return "]PX^_k".includes(sequence[1] as string);
}

function isTooLong(sequence: string): boolean {
  return sequence.length > MAX_SEQUENCE_BYTES || MEANINGLESS_STARTS.some((start) => sequence.startsWith(start));
}

function meaninglessStart(sequence: string): string {
  if (!isString(sequence)) return sequence[1] === "[" ? MEANINGLESS.control : MEANINGLESS.short;
  return (sequence[1] === "]" ? MEANINGLESS.command : MEANINGLESS.string) + (sequence.endsWith("\x1b") ? "\x1b" : "");
}
