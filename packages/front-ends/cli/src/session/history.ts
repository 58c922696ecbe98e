// Old output may go to a real terminal only as far as it draws. The terminal would answer a query, and the answer would be
// typed into a program that has long stopped waiting for it.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject

/** Focus and size reports. A terminal may send one as soon as they are turned on. */
export const REPORTING_MODES = [1004, 2048];

const HARMLESS = [
  // Moving, erasing, scrolling, tabs, the pen, ordinary modes, margins and the saved cursor.
  /^\x1b\[[\d;:]*[@A-MPSTXZ`abd-hlmrsu]$/,
  // Selective erasing, the cursor's shape, a soft reset, and how keys are sent.
  /^\x1b\[(?:\?\d*[JK]|\d* q|!p|>[\d;]*m|[<=>][\d;]*u)$/,
  // Character sets, line sizes, indexing, the keypad, the saved cursor and a full reset.
  /^\x1b(?:[()*+#].|[78=>DEHMNOcno])$/,
  // Titles, links, and colours that are set or reset.
  /^\x1b\](?:[0128];|(?:4|1[012]|104|11[012])\b[^?]*$)/,
];

/** What is left of one escape sequence when it is replayed. */
export function replayable(sequence: string): string {
  const [, list, ending] = /^\x1b\[\?([\d;]+)([hl])$/.exec(sequence) ?? [];
  if (list === undefined) return HARMLESS.some((pattern) => pattern.test(sequence)) ? sequence : "";
  const modes = list.split(";").filter((mode) => !REPORTING_MODES.includes(Number(mode)));
  return modes.length > 0 ? `\x1b[?${modes.join(";")}${ending}` : "";
}
