// A write's content, kept aside until it is whole. Until then it has no name (O_TMPFILE), so that the kernel frees it
// even if the agent is killed. A file system without O_TMPFILE gets a hidden name in its place.
//
// It then takes the old file's name in one step, with that file's owner, mode and extended attributes. Where that would
// change more than the content, it is copied into the old file instead: see overwrite.ts.
import { constants } from "node:fs";
import {
  AT_FDCWD,
  type ByteString,
  type FileCall,
  FileStatus,
  FileSystemStatus,
  fileCall,
  O_PATH,
  O_TMPFILE,
  pathThrough,
} from "@guestwire/linux";
import type { FileInfo } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import { makeParents, temporaryName } from "./change.ts";
import { writeBytes, writeSparsely } from "./content.ts";
import { describe, readLinks, requireRegular } from "./describe.ts";
import { copyExtendedAttributes } from "./extended-attributes.ts";
import type { Note } from "./notes.ts";
import { type OverwriteOptions, overwrite } from "./overwrite.ts";
import { FAILED, type Place } from "./place.ts";
import { packStatus, packTime, type Written } from "./progress.ts";
import { isGenerated } from "./read.ts";

export const FILE_MODE = 0o644;
const PRIVATE_MODE = 0o600;
const ANYONE_MAY_WRITE = 0o222;
/** The kernel's own bound. */
const MAX_LINKS = 40;
/** Where the content waits if it cannot wait beside its file. One on a disk comes first. */
const SPARE_DIRECTORIES = ["/var/tmp", "/tmp", "/dev/shm"];
/** What a directory answers when it takes no new file, though a file in it may be writable. */
const CLOSED_DIRECTORY = [FAILED.EACCES, FAILED.EPERM, FAILED.EROFS];

export interface WriteOptions extends OverwriteOptions {
  createParents: boolean;
  exclusive: boolean;
  sparse?: boolean;
}

/** Where a write lands, after any links. */
interface Destination {
  parent: Place;
  dir: number;
  name: ByteString;
  replaced: FileStatus | undefined;
}

interface Stage {
  fd: number;
  /** Whether it is in the destination's directory, and so can take its name. */
  beside: boolean;
  /** The directory that it is in. */
  parent: Place;
  hidden?: ByteString;
}

export class StagedFile {
  #size = 0;

  private constructor(
    private readonly place: Place,
    private readonly options: WriteOptions,
    private readonly destination: Destination,
    private readonly stage: Stage,
  ) {}

  /** The caller must `close` it, when none of its other methods is at work. */
  static async create(place: Place, options: WriteOptions): Promise<StagedFile> {
    const destination = await findDestination(place, options, MAX_LINKS);
    try {
      return new StagedFile(place, options, destination, await openStage(place, destination));
    } catch (error) {
      await place.close(destination.dir);
      throw error;
    }
  }

  write(data: Uint8Array, offset: number): Promise<void> {
    if (data.length > 0) this.#size = Math.max(this.#size, offset + data.length);
    return (this.options.sparse ? writeSparsely : writeBytes)(this.place, this.stage.fd, data, offset);
  }

  async commit(): Promise<FileInfo> {
    const { place, options } = this;
    const { fd, beside } = this.stage;
    const { dir, name } = this.destination;
    if (options.sparse) await place.must(fileCall.setSize(fd, this.#size));
    // The file is looked at again, since an upload takes time, and it may have been made or changed meanwhile.
    const [old, staged] = [new FileStatus(), new FileStatus()];
    const [found] = await place.each([fileCall.status(dir, name, false, old), fileCall.status(fd, "", true, staged)]);
    const replaced = found === 0 && old.format === constants.S_IFREG && !options.exclusive ? old : undefined;
    const exchanges = !replaced || (beside && !keepsItsLinks(replaced) && (await this.#imitate(replaced, staged)));
    return describe(place.name, await (exchanges ? this.#publish(replaced) : this.#copyInto(replaced, staged)));
  }

  async close(): Promise<void> {
    const { dir } = this.destination;
    const { fd, beside, parent, hidden } = this.stage;
    if (hidden) await this.place.attempt(fileCall.unlink(dir, beside ? hidden : parent.below(hidden).path));
    this.place.progress?.dropNote();
    await this.place.close(fd, dir);
  }

  async #copyInto(old: FileStatus, staged: FileStatus): Promise<FileStatus> {
    const { place, stage } = this;
    const { dir, name, parent } = this.destination;
    // With a name, the content outlasts a kill, and the next serving process can finish the copy.
    const beforeChange = async (mode: number): Promise<void> => {
      const { modifiedAt, sync } = this.options;
      const earlier = stage.hidden;
      const into = {
        path: parent.below(name).path,
        identity: old.identity,
        mode,
        modifiedAt: packTime(modifiedAt),
        sync,
      };
      stage.hidden = hiddenNameIn(stage.parent, earlier, into);
      if (!earlier) await place.attempt(fileCall.link(stage.fd, dir, stage.parent.below(stage.hidden).path));
      place.progress?.reach({ kind: "copy" });
    };
    try {
      const content = { fd: stage.fd, size: this.#size, beforeChange };
      const status = await overwrite(place, { dir, name, status: old }, content, this.options);
      place.progress?.reach({ kind: "made", written: this.#written(status) });
      return status;
    } catch (error) {
      // Nobody may write to a program that is running, so it can only be exchanged.
      const running = error instanceof Fault && error.facts.errno === "ETXTBSY";
      if (!running || !stage.beside || !(await this.#imitate(old, staged))) throw error;
      return this.#publish(old);
    }
  }

  /** Makes the staged file like the old one, but for its mode. False if that cannot be done. */
  async #imitate(old: FileStatus, staged: FileStatus): Promise<boolean> {
    const { place } = this;
    const { fd } = this.stage;
    const { dir, name } = this.destination;
    // The flags say whether it is a mount point, among other things.
    if (old.flags !== staged.flags) return false;
    // The owner comes first, since a change of it clears setuid and capabilities.
    const sameOwner = old.uid === staged.uid && old.gid === staged.gid;
    if (!sameOwner && (await place.attempt(fileCall.setOwner(fd, "", old.uid, old.gid))) < 0) return false;
    return copyExtendedAttributes(place, pathThrough(dir, name), fd);
  }

  async #publish(replaced: FileStatus | undefined): Promise<FileStatus> {
    const { place, options } = this;
    const { fd, hidden } = this.stage;
    const mode = options.keepMode ? (replaced?.mode ?? options.mode) : (options.mode ?? replaced?.mode);
    const status = new FileStatus();
    await place.must(
      fileCall.setMode(fd, mode ?? FILE_MODE),
      // Without O_TMPFILE it may be a network's file system, which reports a failed write only here.
      ...(options.sync || hidden ? [fileCall.sync(fd)] : []),
      ...(options.modifiedAt ? [fileCall.setModified(fd, "", true, options.modifiedAt)] : []),
      fileCall.status(fd, "", true, status),
    );
    await this.#takeName(replaced !== undefined, this.#written(status));
    if (options.sync) {
      const open = fileCall.open(this.destination.dir, ".", constants.O_RDONLY | constants.O_DIRECTORY);
      await place.using(open, (opened) => place.must(fileCall.sync(fd), fileCall.sync(opened)));
    }
    return status;
  }

  async #takeName(taken: boolean, written: Written): Promise<void> {
    const { place, stage } = this;
    const { dir, name } = this.destination;
    const { exclusive } = this.options;
    const link = (): Promise<number> =>
      place.decide({ kind: "link", path: written.path, written }, [fileCall.link(stage.fd, dir, name)], { dir, name });
    let create: FileCall | undefined;
    if (!stage.hidden) {
      const linked = taken ? FAILED.EEXIST : await link();
      if (linked !== FAILED.EEXIST || exclusive) return void place.check(linked);
      // A link cannot replace, so the file has a hidden name between two system calls.
      stage.hidden = hiddenNameIn(stage.parent);
      create = fileCall.link(stage.fd, dir, stage.hidden);
    }
    const { hidden } = stage;
    const step = { kind: "rename", path: stage.parent.below(hidden).path, to: written.path, written } as const;
    const renamed = await place.decide(step, [fileCall.rename(dir, hidden, name, exclusive)], {
      dir,
      name: hidden,
      create,
    });
    // NFS has no RENAME_NOREPLACE.
    if (renamed === FAILED.EINVAL && exclusive) return void place.check(await link());
    place.check(renamed);
    stage.hidden = undefined;
  }

  #written(status: FileStatus): Written {
    const { parent, name } = this.destination;
    return { path: parent.below(name).path, status: packStatus(status), sync: this.options.sync };
  }
}

/** A read-only file with several names is an entry of a shared store, such as git's. Its other names must not change. */
function keepsItsLinks({ links, mode }: FileStatus): boolean {
  return links > 1 && (mode & ANYONE_MAY_WRITE) !== 0;
}

function hiddenNameIn(parent: Place, name = temporaryName(), into?: Note["into"]): ByteString {
  parent.progress?.note({ hidden: parent.below(name).path, into });
  return name;
}

async function openStage(place: Place, { dir, parent, replaced }: Destination): Promise<Stage> {
  const openNameless = (path: ByteString): Promise<number> =>
    place.attempt(fileCall.open(dir, path, O_TMPFILE | constants.O_RDWR, PRIVATE_MODE));
  let fd = await openNameless(".");
  if (fd >= 0) return { fd, beside: true, parent };
  const system = new FileSystemStatus();
  await place.must(fileCall.fileSystemStatus(dir, system));
  if (isGenerated(system))
    throw place.fault(FAILED.EINVAL, "the kernel's own files cannot be replaced; use a command, such as tee");
  if (fd === FAILED.EOPNOTSUPP) {
    const hidden = hiddenNameIn(parent);
    const flags = constants.O_CREAT | constants.O_EXCL | constants.O_RDWR;
    fd = await place.attempt(fileCall.open(dir, hidden, flags, PRIVATE_MODE));
    if (fd >= 0) return { fd, beside: true, parent, hidden };
    place.progress?.dropNote();
  }
  if (!replaced || !CLOSED_DIRECTORY.includes(fd)) throw place.fault(fd);
  for (const spare of SPARE_DIRECTORIES) {
    const elsewhere = await openNameless(spare);
    if (elsewhere >= 0) return { fd: elsewhere, beside: false, parent: place.at(spare) };
  }
  throw place.fault(fd, `the content cannot wait in its directory, nor in ${SPARE_DIRECTORIES.join(", ")}`);
}

async function findDestination(place: Place, options: WriteOptions, linksLeft: number): Promise<Destination> {
  const { name, parent } = place;
  if (place.path.endsWith("/")) throw place.fault(FAILED.EISDIR, "it names a directory");
  const open = fileCall.open(AT_FDCWD, parent.path, O_PATH | constants.O_DIRECTORY);
  let dir = await place.attempt(open);
  if (dir === FAILED.ENOENT && options.createParents) {
    await makeParents(place);
    dir = await place.attempt(open);
  }
  if (dir === FAILED.ENOENT) throw place.fault(dir, "its directory does not exist").with({ field: "create_parents" });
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
    if (found === FAILED.ENOENT) return { parent, dir, name, replaced: undefined };
    place.check(found);
    if (options.exclusive) throw place.fault(FAILED.EEXIST);
    if (reached !== FAILED.ENOENT) {
      place.check(reached);
      requireRegular(place, followed);
    }
    if (own.format !== constants.S_IFLNK) {
      const forced =
        options.force && allowed === FAILED.EACCES && own.uid === (place.credentials?.uid ?? process.geteuid?.());
      if (allowed !== FAILED.ENOENT && !forced) place.check(allowed);
      return { parent, dir, name, replaced: own };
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
