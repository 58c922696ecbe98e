// Copies from the guest to the host. The guest is untrusted, so nothing is ever written through a symbolic link,
// whether this copy or an earlier one created it. Each folder is checked to be a real directory before anything goes
// into it. A link that sits where a file or another link belongs is replaced by a rename, which neither follows the
// link nor can replace a folder.
import { chmodSync, lstatSync, lutimesSync, mkdirSync, renameSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { posix } from "node:path";
import { type FileInfo, FileService, FileType } from "@guestwire/protocol";
import type { CopyOutOptions, CopyResult } from "../../api/files.ts";
import { requireFileInfo } from "../../convert/files.ts";
import { brokenReply, invalid, VMError } from "../../error.ts";
import { download } from "../../files/download.ts";
import type { Channel } from "../../wire/channel.ts";
import { listMatches, topsByFolder } from "./guest-matches.ts";
import { listGuestTree, type Top } from "./guest-tree.ts";
import { placeFile, placeSmallFiles, type SmallFile, succeeds, timeOf, withHiddenName } from "./host-file.ts";
import { isStream, writeStream } from "./host-stream.ts";
import {
  CopyJob,
  type Entry,
  nameInside,
  needsRecursive,
  OWNER_MAY_WRITE,
  SMALL_BYTES,
  type Tree,
  toBytes,
  toName,
  toText,
} from "./job.ts";

/**
 * In a sync, a batched read that fails with one of these errnos is retried alone, since the file has only vanished or
 * changed. The empty string stands for INTERRUPTED, which has no errno.
 */
const RETRIED_ALONE = ["ENOENT", "ENOTDIR", "ELOOP", "EISDIR", ""];

export function copyOut(
  channel: Channel,
  guestPath: string,
  hostPath: string,
  options: CopyOutOptions,
): Promise<CopyResult> {
  const { glob, recursive = false } = options;
  return CopyJob.run(channel, options, async (job) => {
    if (hostPath === "") throw invalid("hostPath", "is empty");
    if (glob) return copyMatches(job, guestPath, hostPath, recursive);
    const source = toName(guestPath);
    const top = requireFileInfo(
      (await channel.call(FileService.method.stat, job.inGuest(source), { signal: job.signal })).file,
    );
    if (top.type === FileType.DIRECTORY && !recursive) throw needsRecursive(guestPath);
    return copyOne(job, source, top, hostPath, posix.basename(guestPath));
  });
}

/** Copies one file or tree. `name` is the name that it gets inside `hostPath`, if `hostPath` is a folder. */
async function copyOne(
  job: CopyJob,
  source: string,
  top: FileInfo,
  hostPath: string,
  name: string,
): Promise<Pick<Tree, "skipped">> {
  if (top.type !== FileType.DIRECTORY && top.type !== FileType.FILE)
    throw invalid("guestPath", `${JSON.stringify(toText(source))} is neither a file nor a folder`);
  if (top.type === FileType.FILE && isStream(hostPath)) {
    job.expectStream();
    await writeStream(hostPath, contentOf(job, source), job.signal);
    job.advance(1, 0);
    return { skipped: [] };
  }
  return copyTree(job, source, [{ path: "", file: top }], destinationOf(hostPath, name));
}

/** Copies a glob's matches. The guest chooses their names, so they get the same checks as the entries of a tree. */
async function copyMatches(
  job: CopyJob,
  pattern: string,
  hostPath: string,
  recursive: boolean,
): Promise<Pick<Tree, "skipped">> {
  const matches = await listMatches(job, pattern, recursive);
  if (!statSync(hostPath, { throwIfNoEntry: false })?.isDirectory()) {
    const [only] = matches;
    if (only && matches.length === 1) return copyOne(job, only.bytes, only.file, hostPath, "");
    const problem = `must be a folder, to take the ${matches.length} matches of ${JSON.stringify(pattern)}`;
    throw invalid("hostPath", `${JSON.stringify(hostPath)} ${problem}`);
  }
  const skipped: string[][] = [];
  for (const [folder, tops] of topsByFolder(matches)) {
    const destination = toName(hostPath).replace(/\/+$/, "") + (tops[0]?.path === "" ? "/." : "");
    skipped.push((await copyTree(job, folder, tops, destination)).skipped);
  }
  return { skipped: skipped.flat() };
}

async function copyTree(job: CopyJob, source: string, tops: Top[], destination: string): Promise<Tree> {
  const tree = await listGuestTree(job, source, tops);
  job.expect(tree);
  const directories = tree.directories.flat();

  /**
   * The folders that already existed. The value is the mode to restore, if the copy had to make the folder writable.
   */
  const existing = new Map<Entry, number | undefined>();
  try {
    for (const entry of directories) makeDirectory(destination + entry.path, entry, existing);
    await fetchEntries(job, tree, source, destination);
    for (const entry of [...directories].reverse()) {
      // When "dir/." is copied into a folder, that folder keeps its own time and mode.
      if (entry.path === "" && destination.endsWith("/.")) continue;
      const path = toBytes(destination + entry.path);
      succeeds(() => utimesSync(path, new Date(), timeOf(entry)));
      if (!existing.has(entry)) chmodSync(path, entry.mode);
    }
  } finally {
    for (const [{ path }, mode] of existing)
      if (mode !== undefined) succeeds(() => chmodSync(toBytes(destination + path), mode));
  }
  job.advance(tree.links.length + directories.length, 0);
  return tree;
}

export async function fetchEntries(
  job: CopyJob,
  { files, links }: Pick<Tree, "files" | "links">,
  source: string,
  destination: string,
): Promise<void> {
  const large = files.filter(({ size }) => size > SMALL_BYTES);
  await job.eachGroup(
    files.filter(({ size }) => size <= SMALL_BYTES),
    async (group) => {
      // Asking for one byte more than the listed size reveals a file that has grown.
      const reads = await job.batch(
        group.map(({ path, size }) => ({
          case: "read",
          value: { pathBytes: toBytes(source + path), user: job.user, length: BigInt(size + 1) },
        })),
        job.canSkip ? RETRIED_ALONE : [],
      );
      const whole: SmallFile[] = [];
      group.forEach((entry, index) => {
        const read = reads[index];
        if (read?.case !== "read" && read?.case !== "failure")
          throw brokenReply("it answered a read with something else");
        const { mode, modifiedAt } = entry;
        if (read.case === "read" && read.value.eof)
          whole.push({ path: destination + entry.path, data: read.value.data, mode, modifiedAt, entry });
        else large.push(entry);
      });
      await placeSmallFiles(whole);
      job.advance(
        whole.length,
        whole.reduce((sum, { data }) => sum + data.length, 0),
      );
    },
  );
  await job.eachFile(large, (entry) => placeFile(destination + entry.path, entry, contentOf(job, source + entry.path)));
  for (const entry of links) {
    await withHiddenName(destination + entry.path, (hidden) => {
      symlinkSync(toBytes(entry.target), hidden);
      lutimesSync(hidden, new Date(), timeOf(entry));
      renameSync(hidden, toBytes(destination + entry.path));
    });
  }
}

async function* contentOf(job: CopyJob, path: string): AsyncGenerator<Uint8Array> {
  for await (const data of download(job.channel, job.inGuest(path), {}, job.signal)) {
    yield data;
    job.advance(0, data.length);
  }
}

/** Returns the host path to copy to. `lastPart` comes from the caller, never from the guest. */
function destinationOf(hostPath: string, lastPart: string): string {
  const existing = statSync(hostPath, { throwIfNoEntry: false });
  if (existing?.isDirectory()) return toName(hostPath).replace(/\/+$/, "") + (nameInside(lastPart) || "/.");
  if (existing && !existing.isFile())
    throw invalid("hostPath", `${JSON.stringify(hostPath)} is neither a file nor a folder`);
  return toName(hostPath);
}

/**
 * Creates a folder that its owner can write to until the copy has filled it. An existing folder is made writable for
 * the same time if both it and its source are read-only, as they are after an earlier copy.
 */
function makeDirectory(path: string, entry: Entry, existing: Map<Entry, number | undefined>): void {
  // A trailing slash would make lstat follow a link.
  const found = lstatSync(toBytes(path.replace(/(?<=.)\/+$/, "")), { throwIfNoEntry: false });
  if (!found) return void mkdirSync(toBytes(path), entry.mode | 0o700);
  if (!found.isDirectory()) {
    const message = `on the host: ${JSON.stringify(toText(path))} is in the way of a folder: remove it`;
    throw new VMError("ALREADY_EXISTS", message, { errno: "EEXIST", path: toText(path) });
  }
  const mode = found.mode & 0o7777;
  const unlocked =
    !((mode | entry.mode) & OWNER_MAY_WRITE) && succeeds(() => chmodSync(toBytes(path), mode | OWNER_MAY_WRITE));
  existing.set(entry, unlocked ? mode : undefined);
}
