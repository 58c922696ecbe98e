// Most bulk output is lines that scroll out of sight at once. The emulator need not see those.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject

/** Anything but text, a change of pen, or erasing the rest of a line. */
const LASTING = /[\x0e\x0f]|\x1b(?!\[[\d;:]*m|\[0?K)/g;
const PEN = /\x1b\[[\d;:]*m/g;
/** If the pen was reset this near the end of the lines that are passed over, earlier changes need no looking for. */
const MAX_PEN_BYTES = 16 * 1024;

/** Where the lines end that begin at `from` and do nothing but scroll. */
export function endOfScrolling(text: string, from: number): number {
  LASTING.lastIndex = from;
  return LASTING.exec(text)?.index ?? text.length;
}

/** Where to go on in such `lines` so that `keptLines` of them remain, and the changes of pen before that. */
export function passOver(lines: string, keptLines: number): { length: number; pen: string } | undefined {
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
