// The host's tree. Its changes are made on this thread, which for small calls is several times faster.
import { createHash } from "node:crypto";
import {
  chmodSync,
  closeSync,
  constants,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  readSync,
  rmdirSync,
  statSync,
  unlinkSync,
} from "node:fs";
import { toBytes } from "../copy/job.ts";
import { unless } from "../host-error.ts";
import { listFolders } from "./host-listings.ts";
import { parentsOf, rulesIn } from "./host-rules.ts";
import { type Item, Listing, packStatuses } from "./listing.ts";
import { Pacer } from "./pacer.ts";
import { type Attributes, GONE, type Scanned, type Side } from "./side.ts";

const PIECE_BYTES = 256 * 1024;

export class HostSide implements Side {
  readonly isHost = true;
  readonly #pacer: Pacer;

  constructor(
    readonly top: string,
    signal: AbortSignal,
  ) {
    this.#pacer = new Pacer(signal);
  }

  async lookAtTop(follow: boolean): Promise<Item | undefined> {
    const stats = unless(["ENOENT"], () => (follow ? statSync : lstatSync)(toBytes(this.top)));
    return stats && new Listing([""], packStatuses([stats])).item(0);
  }

  async scan(folders: string[], withRules: boolean): Promise<Scanned> {
    // This lets the request for the guest's side leave first.
    await this.#pacer.pause();
    const paths = folders.map((path) => this.top + path);
    const listings = await listFolders(paths, this.#pacer);
    for (const [index, listing] of withRules ? listings.entries() : []) {
      if (!listing) continue;
      listing.isRepository = listing.names.includes(".git");
      if (listing.isRepository || listing.names.includes(".gitignore"))
        listing.rules = rulesIn(paths[index] as string, listing.isRepository);
    }
    return { listings, parents: withRules && folders[0] === "" && listings[0] ? parentsOf(this.top) : [] };
  }

  async checksums(files: string[]): Promise<string[]> {
    const room = Buffer.allocUnsafe(PIECE_BYTES);
    const digests: string[] = [];
    for (const path of files) digests.push(await this.#checksum(this.top + path, room));
    return digests;
  }

  async makeFolders(folders: { path: string; mode: number }[]): Promise<void> {
    await this.#each(folders, [], ({ path, mode }, at) => {
      if (path === "") mkdirSync(at, { recursive: true });
      // This fails if anything is in the way, so nothing is ever put through a link.
      else mkdirSync(at, mode);
      // The umask has applied, and the setgid bit that a folder passes on is wanted.
      const made = lstatSync(at).mode;
      if ((made & 0o1777) !== mode) chmodSync(at, mode | (made & 0o6000));
    });
  }

  async remove(entries: { path: string; isFolder: boolean }[]): Promise<void> {
    await this.#each(entries, ["ENOENT"], ({ isFolder }, at) => (isFolder ? rmdirSync(at) : unlinkSync(at)));
  }

  async setAttributes(changes: Attributes[], harmless: string[]): Promise<void> {
    await this.#each(changes, harmless, ({ path, mode, modifiedMs }, at) => {
      // As a string, since Node takes a negative number for "now".
      if (modifiedMs !== undefined) lutimesSync(at, new Date(), String(modifiedMs / 1000));
      if (mode !== undefined && (path === "" || !lstatSync(at).isSymbolicLink())) chmodSync(at, mode);
    });
  }

  async #checksum(path: string, room: Buffer): Promise<string> {
    const unreadable = [...GONE, "EACCES", "EPERM", "EISDIR", "EAGAIN"];
    const fd = unless(unreadable, () => openSync(toBytes(path), constants.O_RDONLY | (constants.O_NONBLOCK ?? 0)));
    if (fd === undefined) return "";
    try {
      const hash = createHash("sha256");
      for (;;) {
        if (this.#pacer.due) await this.#pacer.pause();
        const length = unless(unreadable, () => readSync(fd, room));
        if (!length) return length === 0 ? hash.digest("hex") : "";
        hash.update(room.subarray(0, length));
      }
    } finally {
      closeSync(fd);
    }
  }

  async #each<T extends { path: string }>(entries: T[], harmless: string[], work: (entry: T, at: Buffer) => void) {
    for (const entry of entries) {
      if (this.#pacer.due) await this.#pacer.pause();
      unless(harmless, () => work(entry, toBytes(this.top + entry.path)));
    }
  }
}
