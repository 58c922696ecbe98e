// Copies a file or a tree as mv does, with its holes, links, times, owners and extended attributes. It works from
// descriptors and follows no link, so that a program cannot redirect it out of the tree.
import { constants } from "node:fs";
import { crc32 } from "node:zlib";
import { type ByteString, FileStatus, fileCall, O_PATH } from "@guestwire/linux";
import { MAX_DEPTH } from "./change.ts";
import { copyContent } from "./content.ts";
import { readLinks } from "./describe.ts";
import { eachGroupOfNames } from "./directory-names.ts";
import { copyExtendedAttributes, hasAcl } from "./extended-attributes.ts";
import { FAILED, type PathAccess } from "./path-access.ts";
import { versionOf } from "./versions.ts";

const READ = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK | constants.O_NOCTTY;
const READ_DIRECTORY = READ | constants.O_DIRECTORY;
const CREATE = constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL;
const SETUID_AND_SETGID = 0o6000;
/** The memory for remembering a file with several hard links, not counting its path. */
const LINKED_FILE_BYTES = 200;

/** A name in an open directory. */
interface Entry {
  access: PathAccess;
  dir: number;
  name: ByteString;
}

/**
 * Copies the entry that `source` names in the directory `from` to `name` in the directory `to`. It refuses a tree that
 * the user could not remove afterwards. Resolves with the fingerprint of what it copied.
 */
export async function copyTree(
  source: PathAccess,
  from: number,
  destination: PathAccess,
  to: number,
  name: ByteString,
): Promise<number> {
  const copy = new TreeCopy(to);
  try {
    return await copy.entry(
      { access: source, dir: from, name: source.name },
      { access: destination, dir: to, name },
      name,
      0,
    );
  } finally {
    source.budget.add(-copy.heldBytes);
  }
}

/** Returns a checksum over the versions of all entries in a tree, which changes if any of them does. */
export async function fingerprintTree(access: PathAccess, dir: number, name = access.name, depth = 0): Promise<number> {
  const status = await statusOf({ access, dir, name }, depth);
  let sum = fingerprintOf(status);
  if (status.format !== constants.S_IFDIR) return sum;
  await access.withOpen(fileCall.open(dir, name, READ_DIRECTORY), (inner) =>
    eachGroupOfNames(access, inner, async (names) => {
      for (const each of names) sum = (sum + (await fingerprintTree(access.below(each), inner, each, depth + 1))) >>> 0;
    }),
  );
  return sum;
}

class TreeCopy {
  heldBytes = 0;
  /** For each source file with several hard links, by its identity: the path of its first copy, relative to `base`. */
  readonly #linked = new Map<string, ByteString>();
  #top: string | undefined;

  constructor(private readonly base: number) {}

  /** Copies one entry, and returns its fingerprint. `path` is the copy's path relative to `base`. */
  async entry(from: Entry, to: Entry, path: ByteString, depth: number): Promise<number> {
    const status = await statusOf(from, depth);
    if (status.isMountPoint) throw from.access.fault(FAILED.EBUSY, "it is a mount point");
    if (status.identity === this.#top) throw from.access.fault(FAILED.EINVAL, "the destination is inside the source");
    if (status.format === constants.S_IFDIR) return this.#directory(from, to, status, path, depth);
    const earlier = this.#linked.get(status.identity);
    // A file system without hard links gets separate files.
    if (earlier && (await to.access.attempt(fileCall.hardLink(this.base, earlier, to.dir, to.name))) === 0)
      return fingerprintOf(status);
    await (status.format === constants.S_IFREG ? copyFile(from, to, status) : copyLinkOrSpecial(from, to, status));
    if (status.links > 1 && !earlier) {
      const bytes = LINKED_FILE_BYTES + path.length;
      from.access.budget.admit(bytes, "this move");
      from.access.budget.add(bytes);
      this.heldBytes += bytes;
      this.#linked.set(status.identity, path);
    }
    return fingerprintOf(status);
  }

  async #directory(from: Entry, to: Entry, status: FileStatus, path: ByteString, depth: number): Promise<number> {
    let sum = fingerprintOf(status);
    await to.access.must(fileCall.makeDirectory(to.dir, to.name, 0o700));
    this.#top ??= (await statusOf(to, depth)).identity;
    await from.access.withOpen(fileCall.open(from.dir, from.name, READ_DIRECTORY), (source) =>
      to.access.withOpen(fileCall.open(to.dir, to.name, READ_DIRECTORY), async (copy) => {
        await eachGroupOfNames(from.access, source, async (names) => {
          if (names.length > 0) await from.access.must(fileCall.mayWrite(source, "."));
          for (const name of names) {
            const inside = ({ access }: Entry, dir: number): Entry => ({ access: access.below(name), dir, name });
            sum =
              (sum + (await this.entry(inside(from, source), inside(to, copy), `${path}/${name}`, depth + 1))) >>> 0;
          }
        });
        await copyAttributes(to.access, source, copy, status);
      }),
    );
    return sum;
  }
}

function copyFile(from: Entry, to: Entry, status: FileStatus): Promise<void> {
  return from.access.withOpen(fileCall.open(from.dir, from.name, READ), async (source) => {
    const copy = await to.access.must(fileCall.open(to.dir, to.name, CREATE, 0o600));
    try {
      await copyContent(to.access, source, Number(status.size), copy);
      await copyAttributes(to.access, source, copy, status);
    } catch (error) {
      await to.access.close(copy);
      throw error;
    }
    // A network file system may report a failed write only at close.
    await to.access.must(fileCall.close(copy));
  });
}

async function copyLinkOrSpecial(from: Entry, { access, dir, name }: Entry, status: FileStatus): Promise<void> {
  const [target] = status.format === constants.S_IFLNK ? await readLinks(from.access, from.dir, [from.name]) : [];
  await access.must(
    target === undefined ? fileCall.makeSpecial(dir, name, status) : fileCall.symlink(target, dir, name),
  );
  // mknod applies the umask. The mode is set through a descriptor, since chmod would follow a link put in its place.
  if (target === undefined)
    await access.withOpen(fileCall.open(dir, name, O_PATH | constants.O_NOFOLLOW), (fd) =>
      access.attempt(fileCall.setMode(`/proc/self/fd/${fd}`, status.mode)),
    );
  await access.attemptAll([
    fileCall.setOwner(dir, name, status.uid, status.gid),
    fileCall.setModified(dir, name, false, status.modified),
  ]);
}

/**
 * Copies the owner, mode, time and extended attributes, as far as the user and the file system allow. If something
 * cannot be copied, the mode is narrowed so that the copy is never more permissive than the source.
 */
async function copyAttributes(access: PathAccess, source: number, copy: number, status: FileStatus): Promise<void> {
  const [group, owner] = await access.attemptAll([
    fileCall.setOwner(copy, "", -1, status.gid),
    fileCall.setOwner(copy, "", status.uid, -1),
  ]);
  const whole = await copyExtendedAttributes(access, source, copy);
  let { mode } = status;
  if (group < 0 || owner < 0) mode &= ~SETUID_AND_SETGID;
  // With an ACL, the mode's group bits are the mask for all its entries. Without that ACL, or with a different group,
  // they could grant too much, so they are limited to the bits for others.
  if (group < 0 || (!whole && (await hasAcl(access, source)) && !(await hasAcl(access, copy))))
    mode &= ~0o070 | ((mode & 0o007) << 3);
  await access.attemptAll([fileCall.setMode(copy, mode), fileCall.setModified(copy, "", true, status.modified)]);
}

async function statusOf({ access, dir, name }: Entry, depth: number): Promise<FileStatus> {
  if (depth >= MAX_DEPTH) throw access.fault(FAILED.ENAMETOOLONG);
  const status = new FileStatus();
  await access.must(fileCall.status(dir, name, false, status));
  return status;
}

function fingerprintOf(status: FileStatus): number {
  return crc32(versionOf(status));
}
