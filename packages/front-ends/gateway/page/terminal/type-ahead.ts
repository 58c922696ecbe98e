// Collects the keys that are pressed between asking for a new terminal and its appearing on the page. If they were
// dropped, the shell would get only the end of a line, and run that.

/** If the new terminal has not appeared within this time, keys act on the page again. */
const HOLD_MS = 45_000;
const NAMED_KEYS: Record<string, string> = { Enter: "\r", Backspace: "\x7f" };
const MODIFIERS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];

export interface TypeAhead {
  /**
   * This tab has just started the terminal. Nobody has replied to its queries, so none of its output counts as history.
   */
  isNew: boolean;
  text: string;
  /** Some keys of the current line were not collected, so the rest of that line must not be sent. */
  broken: boolean;
}

let holding: { id?: string; text: string; broken: boolean; until: number } | undefined;
/** Text has been typed outside a terminal since the last Enter or click. */
let inLine = false;

addEventListener("pointerdown", () => {
  inLine = false;
});
addEventListener("keydown", noteKey, { capture: true });

function noteKey(event: KeyboardEvent): void {
  const target = event.target as Element;
  if (target.closest(".xterm") || MODIFIERS.includes(event.key)) return;
  const shortcut = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const text = shortcut ? undefined : [...event.key].length === 1 ? event.key : NAMED_KEYS[event.key];
  if (!holding || holding.until < performance.now() || target.matches("input, select")) {
    if (text && text !== " ") inLine = text !== "\r";
  } else if (text) {
    event.preventDefault();
    holding.text += text;
  } else holding.broken = true;
}

/**
 * Starts collecting keys. Call the returned function with the new terminal's id, or with undefined if the start failed.
 */
export function holdKeysForNewTerminal(): (id: string | undefined) => void {
  const mine = { text: "", broken: false, until: performance.now() + HOLD_MS };
  holding = mine;
  inLine = false;
  return (id) => {
    if (holding === mine) holding = id === undefined ? undefined : { ...mine, id };
  };
}

export function takeTypeAhead(id: string): TypeAhead {
  const held = holding;
  holding = undefined;
  if (held?.id === id) return { isNew: true, text: held.text, broken: held.broken || inLine };
  return { isNew: false, text: "", broken: inLine || Boolean(held?.text) };
}
