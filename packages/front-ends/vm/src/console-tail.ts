import { stripVTControlCharacters } from "node:util";

const KEPT_CHARACTERS = 64 * 1024;

/** The end of what a guest and its host programs have printed. */
export class ConsoleTail {
  #text = "";

  add(text: string): void {
    this.#text = (this.#text + text).slice(-KEPT_CHARACTERS);
  }

  matches(pattern: RegExp): boolean {
    return pattern.test(this.#text);
  }

  /** The lines are safe to print: the guest is not trusted, so escape sequences and control characters are removed. */
  lastLines(count = Number.POSITIVE_INFINITY): string {
    const plain = stripVTControlCharacters(this.#text).replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, "");
    return plain.trimEnd().split("\n").slice(-count).join("\n");
  }
}
