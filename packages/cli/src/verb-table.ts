import type { Command } from "commander";

/**
 * A file under verbs/. `define` adds the arguments, options and action. The process ends when the action settles: with
 * `process.exitCode`, or for a rejection with its message on stderr and code 125.
 */
export interface Verb {
  define(command: Command): void;
}

/** In the order of `--help`. Only the verb in use is loaded. */
export const VERBS: [name: string, summary: string, load: () => Promise<Verb>][] = [
  // One line a verb: ["name", "what it does", () => import("./verbs/name.ts")],
];
