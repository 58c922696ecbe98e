// Control characters drive a terminal, and the direction marks reorder what it shows.
const ACTIVE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const SHORT: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Text from a guest as one line that a terminal only displays. The escapes are JSON's. */
export function harmless(text: string): string {
  return text.replace(ACTIVE, (char) => SHORT[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** The same, for text whose line breaks and tabs are to stay. */
export function harmlessLines(text: string): string {
  return text.replace(/[^\n\t]+/g, harmless);
}
