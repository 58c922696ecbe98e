import { InvalidArgumentError } from "commander";
import { parseSize } from "../values.ts";

export type Ulimits = Record<string, { soft: number; hard: number }>;

/**
 * Adds one `NAME=SOFT[:HARD]` to the earlier limits. The name is not checked here: the agent refuses an unknown one.
 */
export function collectUlimit(text: string, earlier: Ulimits = {}): Ulimits {
  const [, name, softText, hardText] = /^([a-z]+)=([^:]+)(?::([^:]+))?$/i.exec(text) ?? [];
  if (name === undefined || softText === undefined)
    throw new InvalidArgumentError("Give it as NAME=SOFT or NAME=SOFT:HARD, such as nofile=4096 or core=0:unlimited.");
  const [soft, hard] = [parseLimit(softText), parseLimit(hardText ?? softText)];
  if (soft > hard) throw new InvalidArgumentError("Give a soft limit that is no higher than the hard one.");
  return { ...earlier, [name.toLowerCase()]: { soft, hard } };
}

function parseLimit(text: string): number {
  if (/^(unlimited|infinity|-1)$/i.test(text)) return Number.POSITIVE_INFINITY;
  if (!/^\d+([kmgt]i?b?)?$/i.test(text))
    throw new InvalidArgumentError("Give each limit as a whole number, a size such as 8M, or unlimited.");
  return parseSize(text);
}
