import { InvalidArgumentError, Option } from "commander";

const CTRL_RIGHT_BRACKET = 0x1d;

export interface DetachKeyOptions {
  /** The byte that the key sends. */
  detachKey: number | "none";
}

export function detachKeyOption(): Option {
  return new Option("--detach-key <key>", "leaves a terminal running: ctrl-<character>, or none")
    .argParser(parseDetachKey)
    .default(CTRL_RIGHT_BRACKET, "ctrl-]");
}

function parseDetachKey(text: string): number | "none" {
  if (text === "none") return text;
  // ctrl-[ is refused because it sends Escape, which also begins every arrow key's sequence.
  const character = /^ctrl-([a-z@\\\]^_])$/i.exec(text)?.[1];
  if (character === undefined) throw new InvalidArgumentError("Give ctrl- and a letter or one of @ \\ ] ^ _, or none.");
  return character.charCodeAt(0) & 0x1f;
}
