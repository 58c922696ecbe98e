export * from "./agent.ts";
export * from "./cli.ts";
export * from "./tmux.ts";
