// Finds the directory and the name that a write or an edit will change, by following any symbolic links.
import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, type FileCall, FileStatus, fileCall, O_PATH } from "@guestwire/linux";
import { makeParents } from "./change.ts";
import { readLinks, requireRegular } from "./describe.ts";
import { withFileLock, withNameLock } from "./file-locks.ts";
import { FAILED, type PathAccess } from "./path-access.ts";

/** The kernel's own limit on the links in one path. */
const MAX_LINKS = 40;

export interface DestinationOptions {
  createParents: boolean;
  exclusive: boolean;
  force?: boolean;
}

export interface Destination {
  parent: PathAccess;
  /** An open descriptor of the parent directory, and that directory's status. */
  dir: number;
  directory: FileStatus;
  name: ByteString;
  /** The status of the file that had this name when the destination was found, if there was one. */
  replaced: FileStatus | undefined;
}

/** Finds the directory and the name that a write must use, following symbolic links. The caller must close `dir`. */
export async function findDestination(
  access: PathAccess,
  options: DestinationOptions,
  linksLeft = MAX_LINKS,
): Promise<Destination> {
  const { name, parent } = access;
  if (access.path.endsWith("/")) throw access.fault(FAILED.EISDIR, "it names a directory");
  const open = fileCall.open(AT_FDCWD, parent.path, O_PATH | constants.O_DIRECTORY);
  let dir = await access.attempt(open);
  if (dir === FAILED.ENOENT && options.createParents) {
    await makeParents(access);
    dir = await access.attempt(open);
  }
  if (dir === FAILED.ENOENT) throw access.fault(dir, "its directory does not exist").with({ field: "create_parents" });
  access.check(dir);
  let target: ByteString;
  try {
    const [own, followed, directory] = [new FileStatus(), new FileStatus(), new FileStatus()];
    // The second stat makes the kernel follow the link itself, so that fs.protected_symlinks is enforced.
    const [found, reached, allowed] = await access.attemptAll([
      fileCall.status(dir, name, false, own),
      fileCall.status(dir, name, true, followed),
      fileCall.mayWrite(dir, name),
      fileCall.status(dir, "", true, directory),
    ]);
    if (found === FAILED.ENOENT) return { parent, dir, directory, name, replaced: undefined };
    access.check(found);
    if (options.exclusive) throw access.fault(FAILED.EEXIST);
    if (reached !== FAILED.ENOENT) {
      access.check(reached);
      requireRegular(access, followed);
    }
    if (own.format !== constants.S_IFLNK) {
      const forced =
        options.force && allowed === FAILED.EACCES && own.uid === (access.credentials?.uid ?? process.geteuid?.());
      if (allowed !== FAILED.ENOENT && !forced) access.check(allowed);
      return { parent, dir, directory, name, replaced: own };
    }
    [target = ""] = await readLinks(access, dir, [name]);
    if (linksLeft === 0 || target === "") throw access.fault(FAILED.ELOOP);
  } catch (error) {
    await access.close(dir);
    throw error;
  }
  await access.close(dir);
  return findDestination(target.startsWith("/") ? access.at(target) : parent.below(target), options, linksLeft - 1);
}

/**
 * Locks the destination against the agent's other changes, and runs `work` with the status of the regular file that is
 * there now, if any. The calls in `alongside` are made in the same round trip to a worker thread as the stat.
 */
export function withDestinationLocks<T>(
  access: PathAccess,
  { dir, directory, name }: Destination,
  work: (found: FileStatus | undefined) => Promise<T>,
  alongside: FileCall[] = [],
): Promise<T> {
  return withNameLock(directory, name, async () => {
    const found = new FileStatus();
    const [result] = await access.attemptAll([fileCall.status(dir, name, false, found), ...alongside]);
    if (result < 0 || found.format !== constants.S_IFREG) return work(undefined);
    return withFileLock(found, async () => {
      if (found.links === 1) return work(found);
      // While this call waited for the lock, another may have changed the file through a different hard link.
      const isThere = (await access.attempt(fileCall.status(dir, name, false, found))) === 0;
      return work(isThere && found.format === constants.S_IFREG ? found : undefined);
    });
  });
}
