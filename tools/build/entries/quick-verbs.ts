/** The verbs that scripts call over and over. They have a bundle of their own, which starts sooner. */
export const QUICK_VERBS = ["exec", "ps", "inspect", "logs", "wait", "kill", "cancel", "cp", "sync", "stats", "health"];
