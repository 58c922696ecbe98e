import { totalmem } from "node:os";
import { DEFAULT_LIMITS, type LimitName, type LimitValues, MIN_WINDOW_BYTES } from "@guestwire/protocol";
import { flagName, type Settings } from "./schema.ts";

const KiB = 1024;
const MiB = 1024 * KiB;

/** Each default, and the maximum that it may not pass. */
const BOUNDED: [LimitName, LimitName][] = [
  ["execOutputBytes", "maxExecOutputBytes"],
  ["retainBytes", "maxRetainBytes"],
  ["detachedRetainBytes", "maxRetainBytes"],
  ["execTimeoutMs", "maxTimeoutMs"],
  ["killGraceMs", "maxKillGraceMs"],
];

/** What was set, and for the rest defaults that one request can reach within the memory budget. */
export function resolveLimits(settings: Settings, memoryBytes = guestMemory()): LimitValues {
  const budget = settings.memoryBudgetBytes ?? Math.min(DEFAULT_LIMITS.memoryBudgetBytes, Math.floor(memoryBytes / 4));
  const caps: Partial<Record<LimitName, number>> = {
    memoryBudgetBytes: budget,
    maxExecStdinBytes: budget / 4,
    maxExecOutputBytes: budget / 4,
    maxRetainBytes: budget / 4,
    maxScriptBytes: budget / 8,
    // A line's shell writes all its variables and functions down twice, and the agent reads that at once.
    maxSessionBytes: budget / 32,
    // Room for the largest stdin and script as base64.
    maxMessageBytes: budget * 0.6,
    windowBytes: Math.max(MIN_WINDOW_BYTES, budget / 8),
    // An argument or a variable takes some hundreds of bytes while it is decoded, and JSON may spell one letter in six.
    maxArgs: budget / 1024,
    maxEnvVars: budget / 2048,
    maxArgsTotalBytes: budget / 16,
    maxEnvTotalBytes: budget / 16,
    // Calls and connections have a few MiB outside the budget.
    maxStreams: (budget + 6 * MiB) / (64 * KiB),
    maxConnections: (budget + 6 * MiB) / (160 * KiB),
    maxTunnels: budget / (416 * KiB),
    // What a start reserves, and the call that reads it.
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

/** A container's limit counts, where there is one. */
function guestMemory(): number {
  return Math.min(totalmem(), process.constrainedMemory() || Infinity);
}
