// A file that gets its name only once it is whole. Until then it has none (O_TMPFILE), so that the kernel frees it
// even if the agent is killed. A file system without O_TMPFILE gets a hidden name in its place.
import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, FileStatus, FileSystemStatus, fileCall, O_PATH, O_TMPFILE } from "@guestwire/linux";
import { type Attributes, DIRECTORY_MODE, makeDirectory, temporaryName } from "./change.ts";
import { describe, type FileFacts, readLinks, requireRegular } from "./describe.ts";
import { FAILED, type Place } from "./place.ts";
import { isGenerated } from "./read.ts";

const FILE_MODE = 0o644;
const PRIVATE_MODE = 0o600;
/** The kernel's own bound. */
const MAX_LINKS = 40;

export interface WriteOptions extends Attributes {
  createParents: boolean;
  exclusive: boolean;
  sync: boolean;
}

/** Where a write lands, after any links. */
interface Destination {
  dir: number;
  name: ByteString;
  replaced: FileStatus | undefined;
}

export class StagedFile {
  private constructor(
    private readonly place: Place,
    private readonly options: WriteOptions,
    private readonly destination: Destination,
    private readonly fd: number,
    private hiddenName: ByteString | undefined,
  ) {}

  /** The caller must `close` it, when none of its other methods is at work. */
  static async create(place: Place, options: WriteOptions): Promise<StagedFile> {
    const destination = await findDestination(place, options, MAX_LINKS);
    const { dir } = destination;
    try {
      const nameless = await place.attempt(fileCall.open(dir, ".", O_TMPFILE | constants.O_WRONLY, PRIVATE_MODE));
      if (nameless >= 0) return new StagedFile(place, options, destination, nameless, undefined);
      const system = new FileSystemStatus();
      await place.must(fileCall.fileSystemStatus(dir, system));
      if (isGenerated(system))
        throw place.fault(FAILED.EINVAL, "the kernel's own files cannot be replaced; use a command, such as tee");
      if (nameless !== FAILED.EOPNOTSUPP) throw place.fault(nameless);
      const name = temporaryName();
      const fd = await place.must(
        fileCall.open(dir, name, constants.O_CREAT | constants.O_EXCL | constants.O_WRONLY, PRIVATE_MODE),
      );
      return new StagedFile(place, options, destination, fd, name);
    } catch (error) {
      await place.close(dir);
      throw error;
    }
  }

  async write(data: Uint8Array, offset: number): Promise<void> {
    for (let done = 0; done < data.length; ) {
      done += await this.place.must(fileCall.write(this.fd, data.subarray(done), offset + done));
    }
  }

  async commit(): Promise<FileFacts> {
    const { place, fd, options } = this;
    const { dir, replaced } = this.destination;
    // A user may give a file one of their groups but no other owner. It comes first, since it clears setuid.
    if (replaced) await place.each([fileCall.setOwner(fd, -1, replaced.gid), fileCall.setOwner(fd, replaced.uid, -1)]);
    const status = new FileStatus();
    await place.must(
      fileCall.setMode(fd, options.mode ?? (replaced ? replaced.mode & 0o777 : FILE_MODE)),
      // Without O_TMPFILE it may be a network's file system, which reports a failed write only here.
      ...(options.sync || this.hiddenName ? [fileCall.sync(fd)] : []),
      ...(options.modifiedAt ? [fileCall.setModified(fd, "", true, options.modifiedAt)] : []),
      fileCall.status(fd, "", true, status),
    );
    await this.#publish();
    if (options.sync) {
      const opened = await place.must(fileCall.open(dir, ".", constants.O_RDONLY | constants.O_DIRECTORY));
      const [file, name] = await place.each([fileCall.sync(fd), fileCall.sync(opened), fileCall.close(opened)]);
      place.check(Math.min(file, name));
    }
    return describe(place.name, status);
  }

  async close(): Promise<void> {
    const { dir } = this.destination;
    if (this.hiddenName) await this.place.attempt(fileCall.unlink(dir, this.hiddenName));
    await this.place.close(this.fd, dir);
  }

  async #publish(): Promise<void> {
    const { place, fd, hiddenName } = this;
    const { dir, name, replaced } = this.destination;
    const { exclusive } = this.options;
    if (hiddenName) {
      const renamed = await place.attempt(fileCall.rename(dir, hiddenName, name, exclusive));
      // NFS has no RENAME_NOREPLACE.
      if (renamed === FAILED.EINVAL && exclusive) return void (await place.must(fileCall.link(fd, dir, name)));
      place.check(renamed);
    } else {
      const linked = replaced ? FAILED.EEXIST : await place.attempt(fileCall.link(fd, dir, name));
      if (linked !== FAILED.EEXIST || exclusive) return void place.check(linked);
      // A link cannot replace, so the file has a hidden name between two system calls.
      this.hiddenName = temporaryName();
      await place.must(fileCall.link(fd, dir, this.hiddenName), fileCall.rename(dir, this.hiddenName, name));
    }
    this.hiddenName = undefined;
  }
}

async function findDestination(place: Place, options: WriteOptions, linksLeft: number): Promise<Destination> {
  const { name, parent } = place;
  if (place.path.endsWith("/")) throw place.fault(FAILED.EISDIR, "it names a directory");
  const open = fileCall.open(AT_FDCWD, parent.path, O_PATH | constants.O_DIRECTORY);
  let dir = await place.attempt(open);
  if (dir === FAILED.ENOENT && options.createParents) {
    await makeDirectory(parent, DIRECTORY_MODE, true);
    dir = await place.attempt(open);
  }
  if (dir === FAILED.ENOENT) throw place.fault(dir, "its directory does not exist; create it, or set create_parents");
  place.check(dir);
  let target: ByteString;
  try {
    const own = new FileStatus();
    const followed = new FileStatus();
    // The kernel follows a link once too, so that fs.protected_symlinks has its say.
    const [found, reached, allowed] = await place.each([
      fileCall.status(dir, name, false, own),
      fileCall.status(dir, name, true, followed),
      fileCall.mayWrite(dir, name),
    ]);
    if (found === FAILED.ENOENT) return { dir, name, replaced: undefined };
    place.check(found);
    if (options.exclusive) throw place.fault(FAILED.EEXIST);
    if (reached !== FAILED.ENOENT) {
      place.check(reached);
      requireRegular(place, followed);
    }
    if (own.format !== constants.S_IFLNK) {
      if (allowed !== FAILED.ENOENT) place.check(allowed);
      return { dir, name, replaced: own };
    }
    [target = ""] = await readLinks(place, dir, [name]);
    if (linksLeft === 0 || target === "") throw place.fault(FAILED.ELOOP);
  } catch (error) {
    await place.close(dir);
    throw error;
  }
  await place.close(dir);
  return findDestination(target.startsWith("/") ? place.at(target) : parent.below(target), options, linksLeft - 1);
}
