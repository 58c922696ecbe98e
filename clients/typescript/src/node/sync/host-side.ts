// The host's side of a sync. It makes changes synchronously, which for small calls is several times faster than using
// the thread pool.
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
import { ignoringErrnos } from "../host-error.ts";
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

  async statTop(follow: boolean): Promise<Item | undefined> {
    const stats = ignoringErrnos(["ENOENT"], () => (follow ? statSync : lstatSync)(toBytes(this.top)));
    return stats && new Listing([""], packStatuses([stats])).item(0);
  }

  async scan(folders: string[], withRules: boolean): Promise<Scanned> {
    // Yield first, so that the request to scan the guest is sent and both sides are scanned in parallel.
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
    const buffer = Buffer.allocUnsafe(PIECE_BYTES);
    const digests: string[] = [];
    for (const path of files) digests.push(await this.#checksum(this.top + path, buffer));
    return digests;
  }

  async makeFolders(folders: { path: string; mode: number }[]): Promise<void> {
    await this.#each(folders, [], ({ path, mode }, at) => {
      if (path === "") mkdirSync(at, { recursive: true });
      // A plain mkdir fails if anything is in the way, so nothing is ever written through a link.
      else mkdirSync(at, mode);
      // Undo the umask, but keep a setgid bit that the folder has inherited from its parent.
      const made = lstatSync(at).mode;
      if ((made & 0o1777) !== mode) chmodSync(at, mode | (made & 0o6000));
    });
  }

  async remove(entries: { path: string; isFolder: boolean }[]): Promise<void> {
    await this.#each(entries, ["ENOENT"], ({ isFolder }, at) => (isFolder ? rmdirSync(at) : unlinkSync(at)));
  }

  async setAttributes(changes: Attributes[], harmless: string[]): Promise<void> {
    await this.#each(changes, harmless, ({ path, mode, modifiedMs }, at) => {
      // Pass the time as a string, because Node takes a negative number to mean "now".
      if (modifiedMs !== undefined) lutimesSync(at, new Date(), String(modifiedMs / 1000));
      if (mode !== undefined && (path === "" || !lstatSync(at).isSymbolicLink())) chmodSync(at, mode);
    });
  }

  async #checksum(path: string, buffer: Buffer): Promise<string> {
    const unreadable = [...GONE, "EACCES", "EPERM", "EISDIR", "EAGAIN"];
    const fd = ignoringErrnos(unreadable, () =>
      openSync(toBytes(path), constants.O_RDONLY | (constants.O_NONBLOCK ?? 0)),
    );
    if (fd === undefined) return "";
    try {
      const hash = createHash("sha256");
      for (;;) {
        if (this.#pacer.due) await this.#pacer.pause();
        const length = ignoringErrnos(unreadable, () => readSync(fd, buffer));
        if (!length) return length === 0 ? hash.digest("hex") : "";
        hash.update(buffer.subarray(0, length));
      }
    } finally {
      closeSync(fd);
    }
  }

  async #each<T extends { path: string }>(entries: T[], harmless: string[], work: (entry: T, at: Buffer) => void) {
    for (const entry of entries) {
      if (this.#pacer.due) await this.#pacer.pause();
      ignoringErrnos(harmless, () => work(entry, toBytes(this.top + entry.path)));
    }
  }
}
