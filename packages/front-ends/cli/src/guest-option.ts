import { parseTarget } from "@guestwire/transport";
import { InvalidArgumentError } from "commander";

/** Gathers each `--guest NAME=TARGET`, and refuses a bad one before anything is served. */
export function collectGuest(text: string, earlier: ReadonlyMap<string, string> = new Map()): Map<string, string> {
  const [, name, target] = /^([A-Za-z0-9][\w.-]{0,63})=(.*)$/s.exec(text) ?? [];
  if (name === undefined || target === undefined)
    throw new InvalidArgumentError('Give it as NAME=TARGET, with a name of letters, digits, "_", "." and "-".');
  if (earlier.has(name)) throw new InvalidArgumentError(`The name ${name} is given twice.`);
  parseTarget(target);
  return new Map(earlier).set(name, target);
}
