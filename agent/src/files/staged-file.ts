// Stages the content of a write in a separate file, and puts it in place once it is complete.
//
// The staged file has no name (O_TMPFILE), so that the kernel frees it even if the agent is killed. On a file system
// without O_TMPFILE it gets a hidden temporary name instead.
//
// To commit, the staged file is given the old file's owner, mode and extended attributes, and is renamed over it
// atomically. Where a rename would change more than the content, for example by breaking hard links, the content is
// copied into the old file instead (see overwrite.ts). An append is committed by append.ts.
import { constants } from "node:fs";
import {
  type ByteString,
  type FileCall,
  FileStatus,
  FileSystemStatus,
  fileCall,
  O_TMPFILE,
  pathThrough,
} from "@guestwire/linux";
import { Fault } from "../fault.ts";
import { append } from "./append.ts";
import { temporaryName } from "./change.ts";
import type { Answer } from "./change-results.ts";
import { writeBytes, writeSparsely } from "./content.ts";
import { describe } from "./describe.ts";
import { type Destination, type DestinationOptions, findDestination, withDestinationLocks } from "./destination.ts";
import { copyExtendedAttributes } from "./extended-attributes.ts";
import type { Note } from "./notes.ts";
import { type OverwriteOptions, overwrite } from "./overwrite.ts";
import { FAILED, type PathAccess } from "./path-access.ts";
import { packStatus, unpackStatus, type Written } from "./progress.ts";
import { isGenerated } from "./read.ts";
import { packTime } from "./stored-time.ts";
import {
  distinctTime,
  hasSameContent,
  requireVersion,
  untilTickIsOver,
  untilWritesShow,
  versionAfter,
  versionMismatch,
} from "./versions.ts";

export const FILE_MODE = 0o644;
const PRIVATE_MODE = 0o600;
const ANYONE_MAY_WRITE = 0o222;
/**
 * Where the content is staged if the destination's directory takes no new file. The one that is likely to be on a disk
 * comes first.
 */
const FALLBACK_DIRECTORIES = ["/var/tmp", "/tmp", "/dev/shm"];
/** The errors of a directory in which no file can be created, although a file in it may still be writable. */
const CLOSED_DIRECTORY = [FAILED.EACCES, FAILED.EPERM, FAILED.EROFS];

export interface WriteOptions extends OverwriteOptions, DestinationOptions {
  sparse?: boolean;
  append?: boolean;
  ifVersion?: string;
}

/** A committed file, and its status just after the commit. */
type Placed = [written: Written, now: FileStatus];

interface Stage {
  fd: number;
  /** Whether the staged file is in the destination's directory, and so can be renamed into place. */
  beside: boolean;
  /** The directory that holds the staged file. */
  parent: PathAccess;
  hidden?: ByteString;
}

export class StagedFile {
  #size = 0;
  /** The staged file's status, read once its content is complete. */
  readonly #status = new FileStatus();
  /** The number of replacements, for an Edit's answer. */
  #replaced: number | undefined;

  private constructor(
    private readonly access: PathAccess,
    private readonly options: WriteOptions,
    private readonly destination: Destination,
    private readonly stage: Stage,
  ) {}

  /** The caller must `close` the result, and only when none of its other methods is running. */
  static async create(access: PathAccess, options: WriteOptions): Promise<StagedFile> {
    const destination = await findDestination(access, options);
    try {
      // A file never returns to an earlier version, so an upload that cannot succeed is refused at its first piece.
      requireVersion(access, destination.replaced, options.ifVersion);
      return await StagedFile.createAt(access, options, destination);
    } catch (error) {
      await access.close(destination.dir);
      throw error;
    }
  }

  /**
   * Like `create`, for a destination that the caller has opened and will close. The caller must call `closeStage`
   * instead of `close`.
   */
  static async createAt(access: PathAccess, options: WriteOptions, destination: Destination): Promise<StagedFile> {
    return new StagedFile(access, options, destination, await openStage(access, destination));
  }

  write(data: Uint8Array, offset: number): Promise<void> {
    if (data.length > 0) this.#size = Math.max(this.#size, offset + data.length);
    return (this.options.sparse ? writeSparsely : writeBytes)(this.access, this.stage.fd, data, offset);
  }

  async commit(): Promise<Answer> {
    const { access, options, destination, stage } = this;
    if (options.sparse) await access.must(fileCall.setSize(stage.fd, this.#size));
    // The destination is stat'ed again under its locks, because it may have been created or changed during the upload.
    const put = (found: FileStatus | undefined): Promise<Placed> => {
      const old = options.exclusive ? undefined : found;
      requireVersion(access, old, options.ifVersion);
      if (!old) return this.#publish(undefined);
      return options.append ? this.#appendTo() : this.#replace(old);
    };
    const lockAndPut = (): Promise<Placed> =>
      withDestinationLocks(access, destination, put, [fileCall.status(stage.fd, "", true, this.#status)]);
    const placed = await lockAndPut().catch((error) => {
      // If another program created the file that this append was about to create, append to that file.
      const overtaken =
        options.append && !options.exclusive && error instanceof Fault && error.facts.errno === "EEXIST";
      if (!overtaken) throw error;
      return lockAndPut();
    });
    return this.#answerFor(placed);
  }

  /** Commits an Edit, which already holds the destination's locks and has read the file whose status is `old`. */
  async commitOver(old: FileStatus, replaced: number): Promise<Answer> {
    const { fd } = this.stage;
    this.#replaced = replaced;
    await this.access.must(fileCall.setSize(fd, this.#size), fileCall.status(fd, "", true, this.#status));
    return this.#answerFor(await this.#replace(old));
  }

  close(): Promise<void> {
    return this.closeStage(this.destination.dir);
  }

  async closeStage(...alsoToClose: number[]): Promise<void> {
    const { dir } = this.destination;
    const { fd, beside, parent, hidden } = this.stage;
    if (hidden) await this.access.attempt(fileCall.unlink(dir, beside ? hidden : parent.below(hidden).path));
    this.access.progress?.dropNote();
    await this.access.close(fd, ...alsoToClose);
  }

  async #answerFor([written, now]: Placed): Promise<Answer> {
    await untilWritesShow(now);
    const file = describe(this.access.name, unpackStatus(written.status));
    return { file, version: versionAfter(written, now), replaced: this.#replaced };
  }

  async #replace(old: FileStatus): Promise<Placed> {
    // If the caller chooses the modification time, only the change time can distinguish the two versions, so the clock
    // must tick first.
    if (this.options.modifiedAt) await untilTickIsOver(old);
    const exchanges = this.stage.beside && !keepsItsLinks(old) && (await this.#copyMetadata(old));
    return exchanges ? this.#publish(old) : this.#copyInto(old);
  }

  async #appendTo(): Promise<Placed> {
    const { dir, name, parent } = this.destination;
    const { sync, ifVersion } = this.options;
    await this.#giveHiddenName();
    const target = { dir, name, path: parent.below(name).path };
    const written = await append(this.access, target, { content: this.stage.fd, size: this.#size, sync, ifVersion });
    return [written, unpackStatus(written.status)];
  }

  /**
   * Links the staged file under a hidden name, so that it survives a kill and the next serving process can finish the
   * change.
   */
  async #giveHiddenName(into?: Note["into"]): Promise<void> {
    const { access, stage } = this;
    const earlier = stage.hidden;
    stage.hidden = hiddenNameIn(stage.parent, earlier, into);
    if (earlier) return;
    await access.attempt(fileCall.link(stage.fd, this.destination.dir, stage.parent.below(stage.hidden).path));
  }

  async #copyInto(old: FileStatus): Promise<Placed> {
    const { access, stage } = this;
    const { dir, name, parent } = this.destination;
    const beforeChange = async (mode: number): Promise<void> => {
      const { modifiedAt, sync, ifVersion } = this.options;
      const { path } = parent.below(name);
      await this.#giveHiddenName({ path, identity: old.identity, mode, modifiedAt: packTime(modifiedAt), sync });
      if (ifVersion) {
        // Opening the file may have needed a chmod, which changes its version. So only the content's identity is
        // compared.
        const now = new FileStatus();
        const found = await access.attempt(fileCall.status(dir, name, false, now));
        if (found < 0 || !hasSameContent(old, now)) throw versionMismatch(access);
      }
      access.progress?.reach({ kind: "copy", replaced: this.#replaced });
    };
    try {
      const content = { fd: stage.fd, size: this.#size, beforeChange };
      const status = await overwrite(access, { dir, name, status: old }, content, this.options);
      const written = this.#written(status);
      access.progress?.reach({ kind: "made", written });
      return [written, status];
    } catch (error) {
      // The file of a running program cannot be written, so it has to be replaced by a rename after all.
      const running = error instanceof Fault && error.facts.errno === "ETXTBSY";
      if (!running || !stage.beside || !(await this.#copyMetadata(old))) throw error;
      return this.#publish(old);
    }
  }

  /**
   * Gives the staged file the old file's owner and extended attributes, but not yet its mode. Returns false if that is
   * not possible.
   */
  async #copyMetadata(old: FileStatus): Promise<boolean> {
    const { access } = this;
    const staged = this.#status;
    const { fd } = this.stage;
    const { dir, name } = this.destination;
    // The statx attributes show, among other things, whether the old file is a mount point.
    if (old.flags !== staged.flags) return false;
    // The owner is set first, because changing it clears setuid and file capabilities.
    const sameOwner = old.uid === staged.uid && old.gid === staged.gid;
    if (!sameOwner && (await access.attempt(fileCall.setOwner(fd, "", old.uid, old.gid))) < 0) return false;
    return copyExtendedAttributes(access, pathThrough(dir, name), fd);
  }

  async #publish(replaced: FileStatus | undefined): Promise<Placed> {
    const { access, options } = this;
    const { fd, hidden } = this.stage;
    const mode = options.keepMode ? (replaced?.mode ?? options.mode) : (options.mode ?? replaced?.mode);
    const modifiedAt = options.modifiedAt ?? (hidden ? undefined : distinctTime(this.#status.modified));
    const [status, now] = [new FileStatus(), new FileStatus(Buffer.alloc(FileStatus.BYTES))];
    await access.must(
      fileCall.setMode(fd, mode ?? FILE_MODE),
      // A file system without O_TMPFILE may be a network file system, which reports a failed write only at fsync.
      ...(options.sync || hidden ? [fileCall.sync(fd)] : []),
      ...(modifiedAt ? [fileCall.setModified(fd, "", true, modifiedAt)] : []),
      fileCall.status(fd, "", true, status),
    );
    const written = this.#written(status);
    await this.#takeName(replaced, written, fileCall.status(fd, "", true, now));
    if (options.sync) {
      const open = fileCall.open(this.destination.dir, ".", constants.O_RDONLY | constants.O_DIRECTORY);
      await access.withOpen(open, (opened) => access.must(fileCall.sync(fd), fileCall.sync(opened)));
    }
    return [written, now];
  }

  async #takeName(replaced: FileStatus | undefined, written: Written, after: FileCall): Promise<void> {
    const { access, stage } = this;
    const { dir, name } = this.destination;
    // An append gets here only to create the file, so it must not replace a file that has appeared meanwhile.
    const exclusive = this.options.exclusive || this.options.append;
    const link = (): Promise<number> =>
      access.attemptCommit({ kind: "link", path: written.path, written }, [fileCall.link(stage.fd, dir, name)], {
        dir,
        name,
        after,
      });
    let create: FileCall | undefined;
    if (!stage.hidden) {
      const linked = replaced ? FAILED.EEXIST : await link();
      if (linked !== FAILED.EEXIST || exclusive) return void access.check(linked);
      // link cannot replace an existing file, so the staged file is linked under a hidden name and then renamed.
      stage.hidden = hiddenNameIn(stage.parent);
      create = fileCall.link(stage.fd, dir, stage.hidden);
    }
    const { hidden } = stage;
    const step = { kind: "rename", path: stage.parent.below(hidden).path, to: written.path, written } as const;
    // For a conditional write, the version is checked by the system call right before the rename, to keep the race as
    // short as possible.
    const now = new FileStatus();
    const isConditional = replaced && this.options.ifVersion;
    const checks = isConditional
      ? [fileCall.status(dir, name, false, now), ...fileCall.requireSameStatus(replaced, now)]
      : [];
    const rename = fileCall.rename(dir, hidden, name, exclusive);
    const renamed = await access.attemptCommit(step, [...checks, rename], { dir, name: hidden, create, after });
    if (isConditional && (renamed === FAILED.ECANCELED || renamed === FAILED.ENOENT)) throw versionMismatch(access);
    // NFS has no RENAME_NOREPLACE.
    if (renamed === FAILED.EINVAL && exclusive) return void access.check(await link());
    access.check(renamed);
    stage.hidden = undefined;
  }

  #written(status: FileStatus): Written {
    const { parent, name } = this.destination;
    return {
      path: parent.below(name).path,
      status: packStatus(status),
      sync: this.options.sync,
      replaced: this.#replaced,
    };
  }
}

/**
 * Whether a write must go into the file in place, so that all its hard links see it. A read-only file with several
 * links is an exception: it belongs to a shared store, such as git's, and its other names must keep the old content.
 */
function keepsItsLinks({ links, mode }: FileStatus): boolean {
  return links > 1 && (mode & ANYONE_MAY_WRITE) !== 0;
}

function hiddenNameIn(parent: PathAccess, name = temporaryName(), into?: Note["into"]): ByteString {
  parent.progress?.note({ hidden: parent.below(name).path, into });
  return name;
}

async function openStage(access: PathAccess, { dir, parent, replaced }: Destination): Promise<Stage> {
  const openNameless = (path: ByteString): Promise<number> =>
    access.attempt(fileCall.open(dir, path, O_TMPFILE | constants.O_RDWR, PRIVATE_MODE));
  let fd = await openNameless(".");
  if (fd >= 0) return { fd, beside: true, parent };
  const system = new FileSystemStatus();
  await access.must(fileCall.fileSystemStatus(dir, system));
  if (isGenerated(system))
    throw access.fault(FAILED.EINVAL, "the kernel's own files cannot be replaced; use a command, such as tee");
  if (fd === FAILED.EOPNOTSUPP) {
    const hidden = hiddenNameIn(parent);
    const flags = constants.O_CREAT | constants.O_EXCL | constants.O_RDWR;
    fd = await access.attempt(fileCall.open(dir, hidden, flags, PRIVATE_MODE));
    if (fd >= 0) return { fd, beside: true, parent, hidden };
    access.progress?.dropNote();
  }
  if (!replaced || !CLOSED_DIRECTORY.includes(fd)) throw access.fault(fd);
  for (const spare of FALLBACK_DIRECTORIES) {
    const elsewhere = await openNameless(spare);
    if (elsewhere >= 0) return { fd: elsewhere, beside: false, parent: access.at(spare) };
  }
  throw access.fault(fd, `the content cannot wait in its directory, nor in ${FALLBACK_DIRECTORIES.join(", ")}`);
}
