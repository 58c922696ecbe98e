import { type BigIntStats, createReadStream, lstatSync, readFileSync, readlinkSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { basename } from "node:path";
import { FileService, FileType } from "@guestwire/protocol";
import type { CopyOptions, CopyResult } from "../../api/files.ts";
import { hasCode, invalid } from "../../error.ts";
import { upload } from "../../files/upload.ts";
import { randomId } from "../../random-id.ts";
import { throwIfAborted } from "../../waiting.ts";
import type { Channel } from "../../wire/channel.ts";
import {
  type Call,
  CopyJob,
  type Entry,
  nameInside,
  needsRecursive,
  SMALL_BYTES,
  type Tree,
  toBytes,
  toName,
  toText,
} from "./job.ts";

const READ_BYTES = 1024 * 1024;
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
    if (!top.isDirectory() && !top.isFile())
      throw invalid("hostPath", `${JSON.stringify(hostPath)} is neither a file nor a folder`);
    const destination = await destinationOf(job, guestPath, basename(hostPath));
    const tree = await walk(job, source, top);
    job.expect(tree);

    const at = ({ path }: Entry) => ({ ...job.inGuest(destination + path), id: randomId() });
    const attributes = ({ mode, modifiedAt }: Entry) => ({ mode, modifiedAt });
    const change = (entries: Entry[], call: (entry: Entry) => Call, counts = true): Promise<void> =>
      job.eachGroup(entries, async (group) => {
        const calls = group.map(call);
        await job.batch(calls);
        const bytes = calls.reduce(
          (sum, call) => sum + (call.case === "write" ? (call.value.data?.length ?? 0) : 0),
          0,
        );
        if (counts) job.advance(group.length, bytes);
      });

    // A folder stays open to its owner until it is full, and gets its time after the last change to it.
    for (const level of tree.directories) {
      await change(
        level,
        (entry) => ({ case: "makeDirectory", value: { ...at(entry), mode: entry.mode | 0o700, createParents: true } }),
        false,
      );
    }
    // Small files are read without leaving the thread, which is several times faster.
    await change(
      tree.files.filter(({ size }) => size <= SMALL_BYTES),
      (entry) => ({
        case: "write",
        value: { ...at(entry), ...attributes(entry), data: readFileSync(toBytes(source + entry.path)) },
      }),
    );
    await job.each(
      tree.files.filter(({ size }) => size > SMALL_BYTES),
      async (entry) => {
        const content = createReadStream(toBytes(source + entry.path), { highWaterMark: READ_BYTES });
        await upload(channel, { ...at(entry), ...attributes(entry) }, content, job.signal, (bytes) =>
          job.advance(0, bytes),
        );
        job.advance(1, 0);
      },
    );
    await change(tree.links, (entry) => ({
      case: "makeSymlink",
      value: { ...at(entry), targetBytes: toBytes(entry.target ?? ""), modifiedAt: entry.modifiedAt },
    }));
    for (const level of [...tree.directories].reverse()) {
      // The folder that "dir/." is copied into keeps its own mode.
      const own = level.filter(({ path }) => path !== "" || !destination.endsWith("/."));
      await change(own, (entry) => ({ case: "setAttributes", value: { ...at(entry), ...attributes(entry) } }), false);
      job.advance(level.length, 0);
    }
    return tree;
  });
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
    const entry = { path, size: 0, mode: Number(stats.mode) & 0o7777, modifiedAt };
    if (stats.isDirectory()) level.push(entry);
    else if (stats.isFile()) tree.files.push({ ...entry, size: Number(stats.size) });
    else if (stats.isSymbolicLink())
      tree.links.push({ ...entry, target: readlinkSync(toBytes(source + path), "latin1") });
    else tree.skipped.push(toText(source + path));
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
