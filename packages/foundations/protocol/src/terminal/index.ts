export * from "./emulation.ts";
export * from "./modes.ts";
export * from "./sequences.ts";
