export * from "./modes.ts";
export * from "./sequences.ts";
