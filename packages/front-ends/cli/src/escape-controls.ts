// A terminal acts on control characters, and bidirectional marks reorder the text that it shows.
const ACTIVE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const SHORT: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Makes text from a guest safe to print as one line, by replacing its control characters with JSON's escapes. */
export function escapeControls(text: string): string {
  return text.replace(ACTIVE, (char) => SHORT[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Like `escapeControls`, but leaves line feeds and tabs as they are. */
export function escapeControlsInLines(text: string): string {
  return text.replace(/[^\n\t]+/g, escapeControls);
}
