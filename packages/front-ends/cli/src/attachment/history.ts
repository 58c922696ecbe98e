// Decides which escape sequences of old output may be replayed to a real terminal: only those that draw or set state.
// The terminal would answer a query, and the answer would be typed into a program that stopped waiting for it long ago.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject

/** The private modes for focus and size reports. A terminal may send a report as soon as one of them is turned on. */
export const REPORTING_MODES = [1004, 2048];

const REPLAYABLE = [
  // Cursor movement, erasing, scrolling, tabs, text style, ANSI modes, margins and the saved cursor.
  /^\x1b\[[\d;:]*[@A-MPSTXZ`abd-hlmrsu]$/,
  // Selective erasing, the cursor's shape, a soft reset, and how keys are sent.
  /^\x1b\[(?:\?\d*[JK]|\d* q|!p|>[\d;]*m|[<=>][\d;]*u)$/,
  // Character sets, line sizes, indexing, the keypad, the saved cursor and a full reset.
  /^\x1b(?:[()*+#].|[78=>DEHMNOcno])$/,
  // Titles, links, and colours that are set or reset.
  /^\x1b\](?:[0128];|(?:4|1[012]|104|11[012])\b[^?]*$)/,
];

/** Returns the part of an escape sequence that is safe to replay, which may be nothing. */
export function replayable(sequence: string): string {
  const [, list, ending] = /^\x1b\[\?([\d;]+)([hl])$/.exec(sequence) ?? [];
  if (list === undefined) return REPLAYABLE.some((pattern) => pattern.test(sequence)) ? sequence : "";
  const modes = list.split(";").filter((mode) => !REPORTING_MODES.includes(Number(mode)));
  return modes.length > 0 ? `\x1b[?${modes.join(";")}${ending}` : "";
}
