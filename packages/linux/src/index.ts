export { builtFile } from "./built.ts";
export * from "./descriptor.ts";
export * from "./file-calls.ts";
export { SystemError } from "./native.ts";
export * from "./pipes.ts";
export * from "./process.ts";
export * from "./spawn.ts";
export * from "./system.ts";
export * from "./vsock.ts";
