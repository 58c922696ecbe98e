export { builtFile } from "./built.ts";
export * from "./descriptor.ts";
export * from "./directory-scanner.ts";
export {
  AT_FDCWD,
  type ByteString,
  type DirectoryEntry,
  directoryEntries,
  entryNames,
  type FileCall,
  fileCall,
  makeCalls,
  O_PATH,
  O_TMPFILE,
  pathThrough,
} from "./file-calls.ts";
export { FileStatuses, makeCallsForEach, packPaths, rowCall } from "./file-rows.ts";
export * from "./file-status.ts";
export * from "./inotify.ts";
export * from "./listen.ts";
export * from "./memory.ts";
export * from "./messages.ts";
export { SystemError } from "./native.ts";
export * from "./pipes.ts";
export * from "./process.ts";
export * from "./small-files.ts";
export * from "./sockets.ts";
export * from "./spawn.ts";
export * from "./system.ts";
export * from "./vsock.ts";
