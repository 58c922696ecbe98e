// Matches lines against a caller's text or pattern. A pattern runs on RE2, whose time is linear in the line's length,
// and never on V8's backtracking engine.
import { invalid, quote } from "../fault.ts";
import { loadLazyModule } from "../lazy-modules.ts";
import { OVERLAP_BYTES } from "./lines.ts";

const MAX_PATTERN_BYTES = 1024;
/** Together with the limit on a line's length, this bounds how long one match can block the event loop. */
const MAX_EXPANDED_LENGTH = 1024;
/** The size of RE2's cache of states. When it is full, RE2 continues more slowly without it. */
const CACHE_BYTES = 256 * 1024;
/** Estimates of a compiled pattern's memory. Its largest parts are the tables of classes such as \pL. */
const BYTES_PER_PATTERN_BYTE = 2048;
const BYTES_PER_ELEMENT = 512;

/** A quotation, an escape, a class, a setting of flags, a count, or any other character. */
const TOKENS =
  /\\Q(?<quoted>.*?)(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]?|\(\?(?<flags>[a-zA-Z-]*)\)|\{(?<least>\d+)(?:,(?<most>\d*))?\}|./gsu;

export interface Matcher {
  /** The most memory that the matcher takes. */
  readonly bytes: number;
  test(line: string): boolean;
}

export function textMatcher(text: string): Matcher {
  checkLength("text", text, OVERLAP_BYTES);
  if (/[\r\n]/.test(text)) throw invalid("text", "holds a line end, and output is searched line by line: leave it out");
  if (text.includes("\x1b"))
    throw invalid("text", "holds an escape sequence, and output is searched without them: leave it out");
  return { bytes: 0, test: (line) => line.includes(text) };
}

export function patternMatcher(pattern: string): Matcher {
  checkLength("pattern", pattern, MAX_PATTERN_BYTES);
  const length = expandedLength(pattern);
  if (length > MAX_EXPANDED_LENGTH) {
    const problem = `has more than ${MAX_EXPANDED_LENGTH} elements once its counts are written out: use + or * for a large count`;
    throw invalid("pattern", problem);
  }
  const { RE2JSException, RE2Set } = loadLazyModule("re2");
  // A set of one pattern is used, because only a set's cache can be bounded.
  const set = new RE2Set(RE2Set.UNANCHORED, 0, CACHE_BYTES);
  try {
    set.add(pattern);
    set.compile();
  } catch (error) {
    if (!(error instanceof RE2JSException)) throw error;
    const reason = error.message.replace("error parsing regexp: ", "").slice(0, 200);
    const hint = /\(\?<?[=!]|\\[1-9k]/.test(pattern) ? "; RE2 has no lookahead, lookbehind or backreference" : "";
    throw invalid("pattern", `${quote(pattern)} is not a regular expression in RE2's syntax: ${reason}${hint}`);
  }
  const bytes = CACHE_BYTES + pattern.length * BYTES_PER_PATTERN_BYTE + length * BYTES_PER_ELEMENT;
  return { bytes, test: (line) => set.match(line).length > 0 };
}

function checkLength(field: string, value: string, maxBytes: number): void {
  const bytes = Buffer.byteLength(value);
  if (bytes === 0 || bytes > maxBytes) throw invalid(field, `has ${bytes} bytes: give 1 to ${maxBytes}`);
}

/**
 * Counts a pattern's elements with its repetitions written out. RE2 compiles x{3} as xxx, so a short pattern can take a
 * hundred megabytes. This detects that before compiling.
 */
function expandedLength(pattern: string): number {
  const groupStarts: number[] = [];
  let total = 0;
  let last = 0;
  for (const { 0: token, groups: { quoted, flags, least, most } = {} } of pattern.matchAll(TOKENS)) {
    if (least !== undefined) {
      const more = last * Math.max(Number(most || least) - 1, 0);
      total += more;
      last += more;
    } else if (token === ")") {
      last = ++total - (groupStarts.pop() ?? 0);
    } else if (token === "(") {
      groupStarts.push(total++);
    } else if (flags === undefined && quoted !== "") {
      total += quoted?.length ?? 1;
      if (!"?*+".includes(token)) last = 1;
    }
    if (total > MAX_EXPANDED_LENGTH) break;
  }
  return total;
}
