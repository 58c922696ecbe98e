// The first pass of an Edit: it counts the matches in the file, and explains why the edit is refused if it is.
import type { Occurrences } from "./occurrences.ts";

const [LF, CR] = [0x0a, 0x0d];
const MAX_LINES_SHOWN = 10;

/**
 * Resolves with the reason to refuse the edit, or undefined if it may be made. Overlapping matches count separately.
 */
export async function checkMatches(
  pieces: AsyncIterable<Buffer>,
  occurrences: Occurrences,
  old: Buffer,
  all: boolean,
): Promise<string | undefined> {
  const lines: number[] = [];
  const linesInOld = countLineEnds(old);
  let [count, line] = [0, 1];
  let [hasCrlf, isUtf16] = [false, false];
  let lastByte: number | undefined;
  occurrences.restart();
  for await (const piece of pieces) {
    const ends = occurrences.endsIn(piece, "count");
    if (all && ends.length > 0) return undefined;
    count += ends.length;
    let counted = 0;
    for (const end of ends.slice(0, MAX_LINES_SHOWN - lines.length)) {
      line += countLineEnds(piece.subarray(counted, end));
      counted = end;
      lines.push(line - linesInOld);
    }
    if (lines.length < MAX_LINES_SHOWN) line += countLineEnds(piece.subarray(counted));
    if (lastByte === undefined) isUtf16 = ["fffe", "feff"].includes(piece.toString("hex", 0, 2));
    hasCrlf ||= (lastByte === CR && piece[0] === LF) || piece.includes("\r\n");
    lastByte = piece.at(-1);
  }
  if (count === 1) return undefined;
  if (count > 1) {
    const shown = [...new Set(lines)];
    const where = `${shown.length > 1 ? "lines" : "line"} ${shown.join(", ")}${count > lines.length ? " and later" : ""}`;
    return `old occurs ${count} times, on ${where}; give more of the text around it, or set all`;
  }
  return `old is not in the file; ${adviceFor(old, hasCrlf, isUtf16)}`;
}

function adviceFor(old: Buffer, hasCrlf: boolean, isUtf16: boolean): string {
  if (isUtf16) return "the file seems to be UTF-16, so give old and new as bytes in that encoding";
  if (hasCrlf && old.some((byte, at) => byte === LF && old[at - 1] !== CR))
    return "the file has CRLF line ends, and old has LF";
  if (!hasCrlf && old.includes("\r\n")) return "old has CRLF line ends, and the file has none";
  return "it must match exactly, with its spaces and line ends";
}

function countLineEnds(bytes: Buffer): number {
  let count = 0;
  for (let at = bytes.indexOf(LF); at >= 0; at = bytes.indexOf(LF, at + 1)) count++;
  return count;
}
