// Collects the text of git's ignore rules. Only the client interprets them.
import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, FileStatus, fileCall, O_PATH, READ_FLAGS } from "@guestwire/linux";
import { MAX_RULES_BYTES } from "@guestwire/protocol";
import { readLinks } from "../files/describe.ts";
import { FAILED, type PathAccess } from "../files/path-access.ts";

const NOT_THERE = [FAILED.ENOENT, FAILED.ENOTDIR];

export interface Rules {
  rules: Buffer;
  isRepository: boolean;
}

export async function rulesOf(directory: PathAccess): Promise<Rules> {
  const isRepository = await holdsGit(directory);
  const excluded = isRepository ? await textOf((await gitFolderOf(directory)).below("info/exclude"), true) : "";
  const ignored = await textOf(directory.below(".gitignore"), false);
  return { rules: Buffer.from(excluded ? `${excluded}\n${ignored}` : ignored, "latin1"), isRepository };
}

/** Returns the rules of each directory from the root of the enclosing repository down to the parent of `top`. */
export async function parentsOf(top: PathAccess): Promise<{ rules: Buffer; child: Buffer }[]> {
  const [realPath] = await top.withOpen(fileCall.open(AT_FDCWD, top.path, O_PATH), (fd) =>
    readLinks(top, AT_FDCWD, [`/proc/self/fd/${fd}`]),
  );
  const below: PathAccess[] = [];
  for (let access = top.at(realPath || top.path); !(await holdsGit(access)); access = access.parent) {
    if (access.path === "/") return [];
    below.unshift(access);
  }
  const parents = [];
  let bytes = 0;
  for (const { parent, name } of below) {
    const { rules } = await rulesOf(parent);
    bytes += rules.length;
    if (bytes > 2 * MAX_RULES_BYTES) throw parent.fault(FAILED.EFBIG, "the ignore rules down to here are too long");
    parents.push({ rules, child: Buffer.from(name, "latin1") });
  }
  return parents;
}

async function holdsGit(directory: PathAccess): Promise<boolean> {
  const { path } = directory.below(".git");
  return (await directory.attempt(fileCall.status(AT_FDCWD, path, false, new FileStatus()))) === 0;
}

/** In a submodule or a linked work tree, ".git" is a file that says where the repository's own files are. */
async function gitFolderOf(directory: PathAccess): Promise<PathAccess> {
  const resolve = (from: PathAccess, path: ByteString): PathAccess =>
    path.startsWith("/") ? from.at(path) : from.below(path);
  const pointer = /^gitdir: ([^\r\n\0]+)/.exec(await textOf(directory.below(".git"), true))?.[1];
  const own = resolve(directory, pointer ?? ".git");
  const common = /^[^\r\n\0]+/.exec(await textOf(own.below("commondir"), true))?.[0];
  return common ? resolve(own, common) : own;
}

/** Reads a file's text, or returns an empty string if there is no regular file at the path. */
async function textOf(file: PathAccess, follow: boolean): Promise<ByteString> {
  const status = new FileStatus();
  const found = await file.attempt(fileCall.status(AT_FDCWD, file.path, follow, status));
  if (NOT_THERE.includes(found)) return "";
  file.check(found);
  if (status.format !== constants.S_IFREG) return "";
  if (status.size > MAX_RULES_BYTES) throw file.fault(FAILED.EFBIG, `it has more than ${MAX_RULES_BYTES} bytes`);
  const flags = READ_FLAGS | (follow ? 0 : constants.O_NOFOLLOW);
  const size = Number(status.size);
  return file.withMemory(2 * size, () =>
    file.withOpen(fileCall.open(AT_FDCWD, file.path, flags), (fd) => readText(file, fd, size)),
  );
}

async function readText(file: PathAccess, fd: number, size: number): Promise<ByteString> {
  const buffer = Buffer.allocUnsafe(size);
  let length = 0;
  while (length < size) {
    const more = await file.must(fileCall.read(fd, buffer.subarray(length)));
    if (more === 0) break;
    length += more;
  }
  return buffer.toString("latin1", 0, length).replace(/^\xef\xbb\xbf/, "");
}
