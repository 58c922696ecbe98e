import { totalmem } from "node:os";
import { DEFAULT_LIMITS, type LimitName, type LimitValues, MIN_WINDOW_BYTES } from "@guestwire/protocol";
import { flagName, type Settings } from "./schema.ts";

const KiB = 1024;
const MiB = 1024 * KiB;

/** Pairs of a default and the maximum that it may not exceed. */
const BOUNDED: [LimitName, LimitName][] = [
  ["execOutputBytes", "maxExecOutputBytes"],
  ["retainBytes", "maxRetainBytes"],
  ["detachedRetainBytes", "maxRetainBytes"],
  ["execTimeoutMs", "maxTimeoutMs"],
  ["killGraceMs", "maxKillGraceMs"],
];

/**
 * Resolves every limit. A limit that was not set gets its default, lowered if necessary so that one request can reach
 * it within the memory budget.
 */
export function resolveLimits(settings: Settings, memoryBytes = guestMemory()): LimitValues {
  const budget = settings.memoryBudgetBytes ?? Math.min(DEFAULT_LIMITS.memoryBudgetBytes, Math.floor(memoryBytes / 4));
  const caps: Partial<Record<LimitName, number>> = {
    memoryBudgetBytes: budget,
    maxExecStdinBytes: budget / 4,
    maxExecOutputBytes: budget / 4,
    maxRetainBytes: budget / 4,
    maxScriptBytes: budget / 8,
    // A session's shell writes out all its variables and functions twice, and the agent reads all of that at once.
    maxSessionBytes: budget / 32,
    // A message must have room for the largest stdin and the largest script, encoded as base64.
    maxMessageBytes: budget * 0.6,
    windowBytes: Math.max(MIN_WINDOW_BYTES, budget / 8),
    // An argument or a variable takes a few hundred bytes while it is decoded, and JSON can use six bytes for one
    // character.
    maxArgs: budget / 1024,
    maxEnvVars: budget / 2048,
    maxArgsTotalBytes: budget / 16,
    maxEnvTotalBytes: budget / 16,
    // Calls and connections can also use a few MiB of the spare pool, which is outside the budget.
    maxStreams: (budget + 6 * MiB) / (64 * KiB),
    maxConnections: (budget + 6 * MiB) / (160 * KiB),
    maxTunnels: budget / (416 * KiB),
    // Covers what a start reserves, plus the call that reads its output.
    maxRunning: budget / (3.5 * MIN_WINDOW_BYTES),
  };
  const limits = { ...DEFAULT_LIMITS };
  for (const name of Object.keys(limits) as LimitName[]) {
    limits[name] = settings[name] ?? Math.floor(Math.min(limits[name], caps[name] ?? Infinity));
  }
  for (const [name, max] of BOUNDED) {
    if ((settings[name] ?? 0) > limits[max])
      throw new Error(`--${flagName(name)} is ${limits[name]}, above --${flagName(max)} (${limits[max]})`);
    limits[name] = Math.min(limits[name], limits[max]);
  }
  return limits;
}

/** The guest's memory, or the container's memory limit if that is lower. */
function guestMemory(): number {
  return Math.min(totalmem(), process.constrainedMemory() || Infinity);
}
