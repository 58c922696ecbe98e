// Skips output that cannot affect the screen. Most bulk output is lines that scroll out of the scrollback at once, so
// the emulator need not process them.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject

/** Matches what may have a lasting effect: anything but text, a change of pen, or erasing the rest of a line. */
const LASTING = /[\x0e\x0f]|\x1b(?!\[[\d;:]*m|\[0?K)/g;
const PEN = /\x1b\[[\d;:]*m/g;
/**
 * If the pen was reset within this distance of the end of the skipped lines, earlier changes of pen need not be
 * searched for.
 */
const MAX_PEN_BYTES = 16 * 1024;

/** Returns the end of the output that begins at `from` and does nothing but scroll. */
export function endOfScrolling(text: string, from: number): number {
  LASTING.lastIndex = from;
  return LASTING.exec(text)?.index ?? text.length;
}

/**
 * Given such `lines`, returns the length that can be skipped so that `keptLines` lines remain, and the changes of pen
 * in the skipped part.
 */
export function skipScrolledLines(lines: string, keptLines: number): { length: number; pen: string } | undefined {
  let length = lines.length;
  for (let count = 0; count < keptLines && length > 0; count++) length = lines.lastIndexOf("\r\n", length - 1);
  if (length <= 0) return undefined;
  const passed = lines.slice(0, length);
  const first = passed.indexOf("\x1b");
  if (first < 0) return { length, pen: "" };
  const recent = passed.slice(-MAX_PEN_BYTES);
  const reset = Math.max(recent.lastIndexOf("\x1b[m"), recent.lastIndexOf("\x1b[0m"), recent.lastIndexOf("\x1b[00m"));
  const changes = (reset < 0 ? passed.slice(first) : recent.slice(reset)).match(PEN) ?? [];
  return { length, pen: changes.join("") };
}
