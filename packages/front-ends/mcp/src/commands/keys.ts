// Names for keys, since control characters are hard for a model to write.
import { badInput } from "../tools.ts";

const KEYS = new Map(
  Object.entries({
    enter: "\r",
    tab: "\t",
    space: " ",
    escape: "\x1b",
    backspace: "\x7f",
    delete: "\x1b[3~",
    pageup: "\x1b[5~",
    pagedown: "\x1b[6~",
  }),
);
/**
 * The final letter of each cursor key's sequence. The prefix depends on whether the program has set application mode.
 */
const CURSOR_KEYS = new Map(Object.entries({ up: "A", down: "B", right: "C", left: "D", home: "H", end: "F" }));

export const KEY_NAMES = `ctrl-c, ctrl-d and so on, ${[...KEYS.keys(), ...CURSOR_KEYS.keys()].join(", ")}`;

/** What a terminal sends for the key. */
export function sequenceOf(key: string, applicationCursorKeys: boolean): string {
  const name = key.toLowerCase();
  const control = /^(?:ctrl[-+]|c-|\^)([a-z[\\\]^_])$/.exec(name)?.[1];
  if (control) return String.fromCharCode(control.charCodeAt(0) & 0x1f);
  const letter = CURSOR_KEYS.get(name);
  const sequence = letter ? `\x1b${applicationCursorKeys ? "O" : "["}${letter}` : KEYS.get(name);
  if (sequence === undefined)
    throw badInput(`there is no key ${JSON.stringify(key)}: give text as input, or one of ${KEY_NAMES}`);
  return sequence;
}
