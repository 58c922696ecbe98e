// The guest's side of a sync. It reads with Scan and Checksum, and makes changes in batches.
import { FileService, FileType, MAX_READ_BYTES, MAX_SYNC_PATHS, SyncService } from "@guestwire/protocol";
import { requireFileInfo } from "../../convert/files.ts";
import { brokenReply, hasCode } from "../../error.ts";
import { LONG_CHANGE_MS } from "../../files/changes.ts";
import { randomId } from "../../random-id.ts";
import { type Call, type CopyJob, errorOf, toBytes } from "../copy/job.ts";
import { ListingReader } from "./guest-listing.ts";
import { type Item, timestampOf, toMs } from "./listing.ts";
import { type Attributes, GONE, type Scanned, type Side } from "./side.ts";

const MAX_REQUEST_BYTES = 256 * 1024;
const TYPES: Partial<Record<FileType, Item["type"]>> = {
  [FileType.FILE]: "file",
  [FileType.DIRECTORY]: "folder",
  [FileType.SYMLINK]: "link",
};

export class GuestSide implements Side {
  readonly isHost = false;
  readonly #reader = new ListingReader();

  constructor(
    readonly top: string,
    private readonly job: CopyJob,
  ) {}

  async statTop(follow: boolean): Promise<Item | undefined> {
    const { channel, signal } = this.job;
    const request = { ...this.job.inGuest(this.top), noFollow: !follow };
    const answer = await channel.call(FileService.method.stat, request, { signal }).catch((error) => {
      if (!hasCode(error, "NOT_FOUND")) throw error;
    });
    if (!answer) return undefined;
    const { type, size, mode, modifiedAt, sparse } = requireFileInfo(answer.file);
    const modifiedMs = toMs(Number(modifiedAt?.seconds ?? 0), modifiedAt?.nanos ?? 0);
    const known = { type: TYPES[type] ?? "other", size: Number(size), mode: mode & 0o7777, modifiedMs, sparse };
    return { ...known, shared: false, target: "" };
  }

  async scan(folders: string[], withRules: boolean): Promise<Scanned> {
    const { channel, signal } = this.job;
    const scanned: Scanned = { listings: [], parents: [] };
    const reader = this.#reader;
    while (scanned.listings.length < folders.length) {
      const directories = this.#nextPaths(folders, scanned.listings.length);
      const request = { ...this.job.inGuest(this.top), directories, after: toBytes(reader.after), withRules };
      const page = await channel.call(SyncService.method.scan, request, { signal, dataBytes: MAX_READ_BYTES });
      checkCount(page.directories.length, directories.length);
      if (withRules && folders[scanned.listings.length] === "" && reader.after === "")
        scanned.parents = reader.parentsOf(page.parents);
      for (const directory of page.directories) {
        if (directory.failure) {
          if (!GONE.includes(directory.failure.detail?.errno ?? "")) throw errorOf(directory.failure);
          reader.discard();
          scanned.listings.push(undefined);
          continue;
        }
        reader.add(folders[scanned.listings.length] as string, directory);
        if (!page.more || directory !== page.directories.at(-1)) scanned.listings.push(reader.finish());
        else if (directory.names.length === 0) throw brokenReply("its listing does not move on");
      }
    }
    return scanned;
  }

  async checksums(files: string[]): Promise<string[]> {
    const { channel, signal } = this.job;
    const all: string[] = [];
    while (all.length < files.length) {
      const request = { ...this.job.inGuest(this.top), files: this.#nextPaths(files, all.length) };
      const { digests } = await channel.call(SyncService.method.checksum, request, { signal, holdMs: LONG_CHANGE_MS });
      checkCount(digests.length, request.files.length);
      for (const digest of digests) all.push(Buffer.from(digest.subarray(0, 33)).toString("hex"));
    }
    return all;
  }

  makeFolders(folders: { path: string; mode: number }[]): Promise<void> {
    return this.#change(folders, [], ({ path, mode }) => ({
      case: "makeDirectory",
      value: { ...this.#at(path), mode, createParents: path === "" },
    }));
  }

  remove(entries: { path: string }[]): Promise<void> {
    return this.#change(entries, [], ({ path }) => ({
      case: "remove",
      value: { ...this.#at(path), ignoreMissing: true },
    }));
  }

  setAttributes(changes: Attributes[], harmless: string[]): Promise<void> {
    return this.#change(changes, harmless, ({ path, mode, modifiedMs }) => ({
      case: "setAttributes",
      value: { ...this.#at(path), mode, modifiedAt: modifiedMs === undefined ? undefined : timestampOf(modifiedMs) },
    }));
  }

  #change<T extends { path: string }>(entries: T[], harmless: string[], callOf: (entry: T) => Call): Promise<void> {
    return this.job.eachGroup(entries, async (group) => void (await this.job.batch(group.map(callOf), harmless)));
  }

  #at(path: string) {
    return { ...this.job.inGuest(this.top + path), id: randomId() };
  }

  /** Returns as many of the paths from `start` onwards as fit into one request. */
  #nextPaths(paths: string[], start: number): Buffer[] {
    let remainingBytes = Math.min(MAX_REQUEST_BYTES, this.job.channel.limit("maxMessageBytes") / 4);
    const taken: Buffer[] = [];
    for (const path of paths.slice(start, start + MAX_SYNC_PATHS)) {
      taken.push(toBytes(path));
      remainingBytes -= path.length;
      if (remainingBytes <= 0) break;
    }
    return taken;
  }
}

function checkCount(answered: number, asked: number): void {
  if (answered === 0 || answered > asked) throw brokenReply(`it answered ${answered} of ${asked} paths`);
}
