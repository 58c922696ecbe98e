// Text from a backend, made fit for a report.
const MAX_CHARS = 2000;
/** Excerpts may cut a token anywhere, so any piece of it that is this long is hidden. */
const TOKEN_PIECE_CHARS = 8;
/** These drive a terminal, begin a new line, or reorder what is shown. */
const ACTIVE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** One line of bounded length, which holds nothing of `token` and which a terminal only displays. */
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
