import type { OsString } from "@guestwire/linux";
import { Fault } from "../fault.ts";

export const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/**
 * No file has a longer name. A longer command is not searched for, so that the kernel refuses it once and not for each
 * directory.
 */
const MAX_FILE_NAME = 255;
/**
 * The command's name is copied for each directory of PATH, so without this bound a short request could take a lot of
 * memory.
 */
const MAX_SEARCH_BYTES = 1024 * 1024;

/** Where to look for the program, in order. */
export function searchPaths(command: OsString, path: string): OsString[] {
  if (hasSlash(command) || command.length > MAX_FILE_NAME) return [command];
  const directories = [...new Set(path.split(":"))];
  if (directories.length * command.length > MAX_SEARCH_BYTES) {
    const message = `PATH has ${directories.length} directories, too many to search: give the program's own path`;
    throw new Fault("START_FAILED", message, { step: "program", errno: "E2BIG" });
  }
  return directories.map((directory) => {
    const prefix = `${directory || "."}/`;
    return typeof command === "string" ? prefix + command : Buffer.concat([Buffer.from(prefix), command]);
  });
}

export function hasSlash(command: OsString): boolean {
  return typeof command === "string" ? command.includes("/") : command.includes(0x2f);
}
