// A write's content, kept aside until it is whole. Until then it has no name (O_TMPFILE), so that the kernel frees it
// even if the agent is killed. A file system without O_TMPFILE gets a hidden name in its place.
//
// It then takes the old file's name in one step, with that file's owner, mode and extended attributes. Where that would
// change more than the content, it is copied into the old file instead: see overwrite.ts.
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
import type { Answer } from "./answers.ts";
import { append } from "./append.ts";
import { temporaryName } from "./change.ts";
import { writeBytes, writeSparsely } from "./content.ts";
import { describe } from "./describe.ts";
import { type Destination, type DestinationOptions, findDestination, withDestinationLocks } from "./destination.ts";
import { copyExtendedAttributes } from "./extended-attributes.ts";
import type { Note } from "./notes.ts";
import { type OverwriteOptions, overwrite } from "./overwrite.ts";
import { FAILED, type Place } from "./place.ts";
import { packStatus, unpackStatus, type Written } from "./progress.ts";
import { isGenerated } from "./read.ts";
import { packTime } from "./stored-time.ts";
import {
  distinctTime,
  hasSameContent,
  otherVersion,
  requireVersion,
  untilTickIsOver,
  untilWritesShow,
  versionAfter,
} from "./versions.ts";

export const FILE_MODE = 0o644;
const PRIVATE_MODE = 0o600;
const ANYONE_MAY_WRITE = 0o222;
/** Where the content waits if it cannot wait beside its file. One on a disk comes first. */
const SPARE_DIRECTORIES = ["/var/tmp", "/tmp", "/dev/shm"];
/** What a directory answers when it takes no new file, though a file in it may be writable. */
const CLOSED_DIRECTORY = [FAILED.EACCES, FAILED.EPERM, FAILED.EROFS];

export interface WriteOptions extends OverwriteOptions, DestinationOptions {
  sparse?: boolean;
  append?: boolean;
  ifVersion?: string;
}

/** A file that is in place, and its status just after. */
type Placed = [written: Written, now: FileStatus];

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
  /** Of the staged file, once it is whole. */
  readonly #status = new FileStatus();
  /** For an Edit's answer. */
  #replaced: number | undefined;

  private constructor(
    private readonly place: Place,
    private readonly options: WriteOptions,
    private readonly destination: Destination,
    private readonly stage: Stage,
  ) {}

  /** The caller must `close` it, when none of its other methods is at work. */
  static async create(place: Place, options: WriteOptions): Promise<StagedFile> {
    const destination = await findDestination(place, options);
    try {
      // A version never comes back, so an upload that cannot succeed is refused at its first piece.
      requireVersion(place, destination.replaced, options.ifVersion);
      return await StagedFile.createAt(place, options, destination);
    } catch (error) {
      await place.close(destination.dir);
      throw error;
    }
  }

  /** For a destination that stays the caller's, who must call `closeStage`. */
  static async createAt(place: Place, options: WriteOptions, destination: Destination): Promise<StagedFile> {
    return new StagedFile(place, options, destination, await openStage(place, destination));
  }

  write(data: Uint8Array, offset: number): Promise<void> {
    if (data.length > 0) this.#size = Math.max(this.#size, offset + data.length);
    return (this.options.sparse ? writeSparsely : writeBytes)(this.place, this.stage.fd, data, offset);
  }

  async commit(): Promise<Answer> {
    const { place, options, destination, stage } = this;
    if (options.sparse) await place.must(fileCall.setSize(stage.fd, this.#size));
    // The file is looked at again, since an upload takes time, and it may have been made or changed meanwhile.
    const put = (found: FileStatus | undefined): Promise<Placed> => {
      const old = options.exclusive ? undefined : found;
      requireVersion(place, old, options.ifVersion);
      if (!old) return this.#publish(undefined);
      return options.append ? this.#appendTo() : this.#replace(old);
    };
    const lockAndPut = (): Promise<Placed> =>
      withDestinationLocks(place, destination, put, [fileCall.status(stage.fd, "", true, this.#status)]);
    const placed = await lockAndPut().catch((error) => {
      // Another program has created the file that the append was about to create.
      const overtaken =
        options.append && !options.exclusive && error instanceof Fault && error.facts.errno === "EEXIST";
      if (!overtaken) throw error;
      return lockAndPut();
    });
    return this.#answerFor(placed);
  }

  /** For an Edit, which holds the destination's locks already, and has read the file whose status is `old`. */
  async commitOver(old: FileStatus, replaced: number): Promise<Answer> {
    const { fd } = this.stage;
    this.#replaced = replaced;
    await this.place.must(fileCall.setSize(fd, this.#size), fileCall.status(fd, "", true, this.#status));
    return this.#answerFor(await this.#replace(old));
  }

  close(): Promise<void> {
    return this.closeStage(this.destination.dir);
  }

  async closeStage(...alsoToClose: number[]): Promise<void> {
    const { dir } = this.destination;
    const { fd, beside, parent, hidden } = this.stage;
    if (hidden) await this.place.attempt(fileCall.unlink(dir, beside ? hidden : parent.below(hidden).path));
    this.place.progress?.dropNote();
    await this.place.close(fd, ...alsoToClose);
  }

  async #answerFor([written, now]: Placed): Promise<Answer> {
    await untilWritesShow(now);
    const file = describe(this.place.name, unpackStatus(written.status));
    return { file, version: versionAfter(written, now), replaced: this.#replaced };
  }

  async #replace(old: FileStatus): Promise<Placed> {
    // With a time of the caller's choice, only the time of the change is left to tell the two contents apart.
    if (this.options.modifiedAt) await untilTickIsOver(old);
    const exchanges = this.stage.beside && !keepsItsLinks(old) && (await this.#imitate(old));
    return exchanges ? this.#publish(old) : this.#copyInto(old);
  }

  async #appendTo(): Promise<Placed> {
    const { dir, name, parent } = this.destination;
    const { sync, ifVersion } = this.options;
    await this.#giveHiddenName();
    const target = { dir, name, path: parent.below(name).path };
    const written = await append(this.place, target, { content: this.stage.fd, size: this.#size, sync, ifVersion });
    return [written, unpackStatus(written.status)];
  }

  /** With a name, the content outlasts a kill, and the next serving process can finish with it. */
  async #giveHiddenName(into?: Note["into"]): Promise<void> {
    const { place, stage } = this;
    const earlier = stage.hidden;
    stage.hidden = hiddenNameIn(stage.parent, earlier, into);
    if (earlier) return;
    await place.attempt(fileCall.link(stage.fd, this.destination.dir, stage.parent.below(stage.hidden).path));
  }

  async #copyInto(old: FileStatus): Promise<Placed> {
    const { place, stage } = this;
    const { dir, name, parent } = this.destination;
    const beforeChange = async (mode: number): Promise<void> => {
      const { modifiedAt, sync, ifVersion } = this.options;
      const { path } = parent.below(name);
      await this.#giveHiddenName({ path, identity: old.identity, mode, modifiedAt: packTime(modifiedAt), sync });
      if (ifVersion) {
        // Opening the file may have taken a change of its mode, so the version itself can no longer be compared.
        const now = new FileStatus();
        const found = await place.attempt(fileCall.status(dir, name, false, now));
        if (found < 0 || !hasSameContent(old, now)) throw otherVersion(place);
      }
      place.progress?.reach({ kind: "copy", replaced: this.#replaced });
    };
    try {
      const content = { fd: stage.fd, size: this.#size, beforeChange };
      const status = await overwrite(place, { dir, name, status: old }, content, this.options);
      const written = this.#written(status);
      place.progress?.reach({ kind: "made", written });
      return [written, status];
    } catch (error) {
      // Nobody may write to a program that is running, so it can only be exchanged.
      const running = error instanceof Fault && error.facts.errno === "ETXTBSY";
      if (!running || !stage.beside || !(await this.#imitate(old))) throw error;
      return this.#publish(old);
    }
  }

  /** Makes the staged file like the old one, but for its mode. False if that cannot be done. */
  async #imitate(old: FileStatus): Promise<boolean> {
    const { place } = this;
    const staged = this.#status;
    const { fd } = this.stage;
    const { dir, name } = this.destination;
    // The flags say whether it is a mount point, among other things.
    if (old.flags !== staged.flags) return false;
    // The owner comes first, since a change of it clears setuid and capabilities.
    const sameOwner = old.uid === staged.uid && old.gid === staged.gid;
    if (!sameOwner && (await place.attempt(fileCall.setOwner(fd, "", old.uid, old.gid))) < 0) return false;
    return copyExtendedAttributes(place, pathThrough(dir, name), fd);
  }

  async #publish(replaced: FileStatus | undefined): Promise<Placed> {
    const { place, options } = this;
    const { fd, hidden } = this.stage;
    const mode = options.keepMode ? (replaced?.mode ?? options.mode) : (options.mode ?? replaced?.mode);
    const modifiedAt = options.modifiedAt ?? (hidden ? undefined : distinctTime(this.#status.modified));
    const [status, now] = [new FileStatus(), new FileStatus(Buffer.alloc(FileStatus.BYTES))];
    await place.must(
      fileCall.setMode(fd, mode ?? FILE_MODE),
      // Without O_TMPFILE it may be a network's file system, which reports a failed write only here.
      ...(options.sync || hidden ? [fileCall.sync(fd)] : []),
      ...(modifiedAt ? [fileCall.setModified(fd, "", true, modifiedAt)] : []),
      fileCall.status(fd, "", true, status),
    );
    const written = this.#written(status);
    await this.#takeName(replaced, written, fileCall.status(fd, "", true, now));
    if (options.sync) {
      const open = fileCall.open(this.destination.dir, ".", constants.O_RDONLY | constants.O_DIRECTORY);
      await place.using(open, (opened) => place.must(fileCall.sync(fd), fileCall.sync(opened)));
    }
    return [written, now];
  }

  async #takeName(replaced: FileStatus | undefined, written: Written, after: FileCall): Promise<void> {
    const { place, stage } = this;
    const { dir, name } = this.destination;
    // An append never replaces a file.
    const exclusive = this.options.exclusive || this.options.append;
    const link = (): Promise<number> =>
      place.decide({ kind: "link", path: written.path, written }, [fileCall.link(stage.fd, dir, name)], {
        dir,
        name,
        after,
      });
    let create: FileCall | undefined;
    if (!stage.hidden) {
      const linked = replaced ? FAILED.EEXIST : await link();
      if (linked !== FAILED.EEXIST || exclusive) return void place.check(linked);
      // A link cannot replace, so the file has a hidden name between two system calls.
      stage.hidden = hiddenNameIn(stage.parent);
      create = fileCall.link(stage.fd, dir, stage.hidden);
    }
    const { hidden } = stage;
    const step = { kind: "rename", path: stage.parent.below(hidden).path, to: written.path, written } as const;
    // The last look at the file is the system call just before the rename.
    const now = new FileStatus();
    const isConditional = replaced && this.options.ifVersion;
    const checks = isConditional
      ? [fileCall.status(dir, name, false, now), ...fileCall.requireSameStatus(replaced, now)]
      : [];
    const rename = fileCall.rename(dir, hidden, name, exclusive);
    const renamed = await place.decide(step, [...checks, rename], { dir, name: hidden, create, after });
    if (isConditional && (renamed === FAILED.ECANCELED || renamed === FAILED.ENOENT)) throw otherVersion(place);
    // NFS has no RENAME_NOREPLACE.
    if (renamed === FAILED.EINVAL && exclusive) return void place.check(await link());
    place.check(renamed);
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
