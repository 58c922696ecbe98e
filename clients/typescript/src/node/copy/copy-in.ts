// Copies from the host to the guest. It lists the whole source first, creates the folders level by level, sends small
// files in batches, uploads large files, creates the links, and finally sets the folders' modes and times.

import { type BigIntStats, constants, lstatSync, readlinkSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { basename } from "node:path";
import { FileService, FileType } from "@guestwire/protocol";
import type { CopyOptions, CopyResult } from "../../api/files.ts";
import { hasCode, invalid } from "../../error.ts";
import { Rereadable, upload } from "../../files/upload.ts";
import { randomId } from "../../random-id.ts";
import { throwIfAborted } from "../../waiting.ts";
import type { Channel } from "../../wire/channel.ts";
import { GuestFolders } from "./guest-folders.ts";
import { openStream, readLargeFile, readSmallFiles } from "./host-source.ts";
import {
  type Call,
  CopyJob,
  contentBytes,
  type Entry,
  entryOf,
  nameInside,
  needsRecursive,
  OWNER_MAY_WRITE,
  SMALL_BYTES,
  type Tree,
  toBytes,
  toName,
  toText,
} from "./job.ts";

const BILLION = 1_000_000_000n;

export function copyIn(
  channel: Channel,
  hostPath: string,
  guestPath: string,
  options: CopyOptions,
): Promise<CopyResult> {
  return CopyJob.run(channel, options, async (job) => {
    const source = toName(hostPath);
    const top = await stat(hostPath, { bigint: true });
    if (top.isDirectory() && !options.recursive) throw needsRecursive(hostPath);
    const isStream = top.isFIFO() || top.isCharacterDevice();
    if (!top.isDirectory() && !top.isFile() && !isStream)
      throw invalid("hostPath", `${JSON.stringify(hostPath)} is not a file, a folder or a pipe`);
    const destination = await destinationOf(job, guestPath, basename(hostPath));
    if (isStream) {
      job.expectStream();
      const stream = openStream(hostPath, top.isFIFO());
      await upload(channel, job.inGuest(destination), stream, job.signal, (bytes) => job.advance(0, bytes)).finally(
        () => stream.destroy(),
      );
      job.advance(1, 0);
      return { skipped: [] };
    }
    const tree = await walk(job, source, top);
    job.expect(tree);
    const folders = new GuestFolders(job, destination, tree.directories);
    try {
      await folders.make();
      await sendEntries(job, tree, source, destination);
      await folders.finish();
    } catch (error) {
      await folders.restore().catch(() => {});
      throw error;
    }
    await folders.restore();
    return tree;
  });
}

export async function sendEntries(
  job: CopyJob,
  { files, links }: Pick<Tree, "files" | "links">,
  source: string,
  destination: string,
): Promise<void> {
  const { user } = job;
  // This runs once for each file, so it avoids object spread, which is slow.
  const writeOf = ({ path, mode, modifiedAt, sparse }: Entry, data?: Uint8Array) => {
    // An earlier copy of a read-only file is read-only too. `force` lets this copy replace it.
    const force = !(mode & OWNER_MAY_WRITE);
    const pathBytes = toBytes(destination + path);
    return { pathBytes, user, id: randomId(), mode, modifiedAt, sparse, keepMode: true, force, data };
  };
  const sendBatch = async (calls: Call[]): Promise<void> => {
    if (calls.length > 0) await job.batch(calls);
    job.advance(calls.length, contentBytes(calls));
  };

  const large = files.filter(({ size }) => size > SMALL_BYTES);
  await job.eachGroup(
    files.filter(({ size }) => size <= SMALL_BYTES),
    async (group) => {
      const contents = await readSmallFiles(group.map(({ path, size }) => ({ path: source + path, maxBytes: size })));
      const calls: Call[] = [];
      group.forEach((entry, index) => {
        const data = contents[index];
        // A file that has grown or could not be read takes the path for large files, which also reports its error.
        if (data) calls.push({ case: "write", value: writeOf(entry, data) });
        else large.push(entry);
      });
      return sendBatch(calls);
    },
  );
  await job.eachFile(large, (entry) => {
    const content = new Rereadable(() => readLargeFile(source + entry.path));
    return upload(job.channel, writeOf(entry), content, job.signal, (bytes) => job.advance(0, bytes));
  });
  const makeLink = (entry: Entry): Call => ({
    case: "makeSymlink",
    value: {
      ...job.inGuest(destination + entry.path),
      id: randomId(),
      targetBytes: toBytes(entry.target),
      modifiedAt: entry.modifiedAt,
    },
  });
  await job.eachGroup(links, (group) => sendBatch(group.map(makeLink)));
}

async function destinationOf(job: CopyJob, guestPath: string, lastPart: string): Promise<string> {
  const named = toName(guestPath);
  try {
    const { file } = await job.channel.call(FileService.method.stat, job.inGuest(named), { signal: job.signal });
    return file?.type === FileType.DIRECTORY ? named.replace(/\/+$/, "") + (nameInside(lastPart) || "/.") : named;
  } catch (error) {
    if (hasCode(error, "NOT_FOUND")) return named;
    throw error;
  }
}

async function walk(job: CopyJob, source: string, top: BigIntStats): Promise<Tree> {
  const tree: Tree = { directories: [], files: [], links: [], skipped: [] };
  let level: Entry[] = [];
  const add = (path: string, stats: BigIntStats): void => {
    const nanos = ((stats.mtimeNs % BILLION) + BILLION) % BILLION;
    const modifiedAt = { seconds: (stats.mtimeNs - nanos) / BILLION, nanos: Number(nanos) };
    const mode = Number(stats.mode);
    const entry = entryOf(path, mode & 0o7777, modifiedAt);
    const format = mode & constants.S_IFMT;
    if (format === constants.S_IFDIR) level.push(entry);
    else if (format === constants.S_IFREG) {
      entry.size = Number(stats.size);
      entry.sparse = Number(stats.blocks) * 512 < entry.size;
      tree.files.push(entry);
    } else if (format === constants.S_IFLNK) {
      entry.target = readlinkSync(toBytes(source + path), "latin1");
      tree.links.push(entry);
    } else tree.skipped.push(toText(source + path));
  };
  add("", top);
  while (level.length > 0) {
    const parents = level;
    tree.directories.push(parents);
    level = [];
    for (const { path } of parents) {
      throwIfAborted(job.signal);
      for (const name of await readdir(toBytes(source + path), "latin1")) {
        add(`${path}/${name}`, lstatSync(toBytes(`${source}${path}/${name}`), { bigint: true }));
      }
    }
  }
  return tree;
}
