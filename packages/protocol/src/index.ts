export * from "./capabilities.ts";
export * from "./errors.ts";
export * from "./limits.ts";
export * from "./names.ts";
export * from "./schema.ts";
export * from "./signals.ts";
export * from "./survey.ts";
export * from "./version.ts";
