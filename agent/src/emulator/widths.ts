import { Unicode11Addon } from "@xterm/addon-unicode11";
import type { IUnicodeVersionProvider, Terminal } from "@xterm/headless";

const FIRST_NEWER_EMOJI = 0x1f300;
const EMOJI = /\p{Emoji_Presentation}/u;

/** Unicode 11's widths, and two columns for the emoji that have been added since. */
export function useModernWidths(terminal: Terminal): void {
  const register = (provider: IUnicodeVersionProvider): void => {
    const widthIn11 = provider.wcwidth.bind(provider);
    provider.wcwidth = (code) =>
      code >= FIRST_NEWER_EMOJI && EMOJI.test(String.fromCodePoint(code)) ? 2 : widthIn11(code);
    terminal.unicode.register(provider);
    terminal.unicode.activeVersion = provider.version;
  };
  new Unicode11Addon().activate({ unicode: { register } } as never);
}
