export * from "./agent.ts";
export * from "./bundles.ts";
export * from "./cli.ts";
export { signalPid } from "./confinement/signal.ts";
export * from "./memory.ts";
export { snapshotOf } from "./snapshot.ts";
export * from "./tmux.ts";
