/**
 * The subcommands that scripts call often. They get a small bundle of their own, which starts faster than the whole
 * CLI.
 */
export const QUICK_VERBS = ["exec", "ps", "inspect", "logs", "wait", "kill", "cancel", "cp", "sync", "stats", "health"];
