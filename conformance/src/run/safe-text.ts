// Sanitises text that came from a backend before a report prints it.
const MAX_CHARS = 2000;
/** An excerpt may cut the token anywhere, so every substring of the token with this length is hidden. */
const TOKEN_PIECE_CHARS = 8;
/** Characters that control a terminal, begin a new line, or reorder the displayed text. */
const ACTIVE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Returns `text` as one line of bounded length, with `token` hidden and control characters escaped. */
export function safeText(text: string, token: string | undefined, maxChars = MAX_CHARS): string {
  const head = text.length > maxChars ? `${text.slice(0, maxChars)}…` : text;
  const line = token ? hide(head, token) : head;
  return line.replace(ACTIVE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function hide(text: string, token: string): string {
  const size = Math.min(TOKEN_PIECE_CHARS, token.length);
  let result = "";
  let hiddenUntil = -1;
  for (let at = 0; at < text.length; at++) {
    if (at + size <= text.length && token.includes(text.slice(at, at + size))) {
      if (at > hiddenUntil) result += "(hidden)";
      hiddenUntil = at + size;
    }
    if (at >= hiddenUntil) result += text[at];
  }
  return result;
}
