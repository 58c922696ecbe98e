// Finds the text of git's ignore rules on the host, as the agent does in the guest.
import { lstatSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute } from "node:path";
import { MAX_RULES_BYTES } from "@guestwire/protocol";
import { VMError } from "../../error.ts";
import { toBytes, toText } from "../copy/job.ts";
import { GONE, type Parent } from "./side.ts";

export function rulesIn(folder: string, isRepository: boolean): string {
  const excluded = isRepository ? textOf(`${gitFolderOf(folder)}/info/exclude`, statSync) : "";
  const ignored = textOf(`${folder}/.gitignore`, lstatSync);
  return excluded ? `${excluded}\n${ignored}` : ignored;
}

/** Returns the rules of each folder from the root of the enclosing repository down to the parent of `top`. */
export function parentsOf(top: string): Parent[] {
  return foldersBelowRoot(top).map((path, index) => ({
    rules: rulesIn(dirname(path), index === 0),
    child: basename(path),
  }));
}

/**
 * Returns the real paths from just below the root of the enclosing repository down to `top`. The list is empty if `top`
 * is that root or is in no repository.
 */
export function foldersBelowRoot(top: string): string[] {
  const below: string[] = [];
  for (let path = realpathSync.native(toBytes(top), "latin1"); !holdsGit(path); path = dirname(path)) {
    if (dirname(path) === path) return [];
    below.unshift(path);
  }
  return below;
}

function holdsGit(folder: string): boolean {
  return lstatSync(toBytes(`${folder}/.git`), { throwIfNoEntry: false }) !== undefined;
}

/** In a submodule or a linked work tree, ".git" is a file that says where the repository's own files are. */
function gitFolderOf(folder: string): string {
  const resolve = (from: string, path: string): string => (isAbsolute(path) ? path : `${from}/${path}`);
  const own = resolve(folder, /^gitdir: ([^\r\n\0]+)/.exec(textOf(`${folder}/.git`, statSync))?.[1] ?? ".git");
  const common = /^[^\r\n\0]+/.exec(textOf(`${own}/commondir`, statSync))?.[0];
  return common ? resolve(own, common) : own;
}

function tooLarge(path: string): VMError {
  const message = `on the host: the rules in ${JSON.stringify(path)} are over ${MAX_RULES_BYTES} bytes`;
  return new VMError("IO_FAILED", message, { errno: "EFBIG", path });
}

/** Returns a file's content without its byte order mark, or "" if no regular file is at the path. */
function textOf(path: string, look: typeof statSync): string {
  try {
    const found = look(toBytes(path));
    if (!found.isFile()) return "";
    if (found.size > MAX_RULES_BYTES) throw tooLarge(toText(path));
  } catch (error) {
    if (GONE.includes((error as NodeJS.ErrnoException).code ?? "")) return "";
    throw error;
  }
  return readFileSync(toBytes(path), "latin1").replace(/^\xef\xbb\xbf/, "");
}
