// The host's tree. Most calls stay on this thread, which for small ones is several times faster.
import { createHash } from "node:crypto";
import {
  chmodSync,
  closeSync,
  constants,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  rmdirSync,
  type Stats,
  statSync,
  unlinkSync,
} from "node:fs";
import { toBytes } from "../copy/job.ts";
import { parentsOf, rulesIn } from "./host-rules.ts";
import { Pacer } from "./pacer.ts";
import { type Attributes, GONE, type Item, type Listing, type Scanned, type Side, typeOf } from "./side.ts";

const PIECE_BYTES = 256 * 1024;
/** How many entries are looked at between two readings of the clock. */
const PACE = 128;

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
    return itemAt(this.top, follow);
  }

  async scan(folders: string[], withRules: boolean): Promise<Scanned> {
    const listings: Scanned["listings"] = [];
    // This lets the request for the guest's side leave first.
    await this.#pacer.pause();
    for (const path of folders) listings.push(await this.#list(this.top + path, withRules));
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

  async #list(folder: string, withRules: boolean): Promise<Listing | undefined> {
    if (this.#pacer.due) await this.#pacer.pause();
    const names = unless(GONE, () => readdirSync(toPath(folder), "latin1"));
    if (!names) return undefined;
    const items = new Map<string, Item>();
    for (const name of names) {
      const item = itemAt(`${folder}/${name}`, false);
      if (item) items.set(name, item);
      if (items.size % PACE === 0 && this.#pacer.due) await this.#pacer.pause();
    }
    const isRepository = withRules && items.has(".git");
    const hasRules = isRepository || (withRules && items.has(".gitignore"));
    return { items, isRepository, rules: hasRules ? rulesIn(folder, isRepository) : "" };
  }

  async #checksum(path: string, room: Buffer): Promise<string> {
    const unreadable = [...GONE, "EACCES", "EPERM", "EISDIR", "EAGAIN"];
    const fd = unless(unreadable, () => openSync(toPath(path), constants.O_RDONLY | (constants.O_NONBLOCK ?? 0)));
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

function itemAt(path: string, follow: boolean): Item | undefined {
  const at = toPath(path);
  let stats: Stats;
  let target = "";
  try {
    stats = follow ? statSync(at) : lstatSync(at);
    if (typeOf(stats.mode) === "link") target = readlinkSync(at, "latin1");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
  const { mode, size, mtimeMs, ctimeMs } = stats;
  const type = typeOf(mode);
  const isFile = type === "file";
  return {
    type,
    size: isFile ? size : 0,
    mode: mode & 0o7777,
    modifiedMs: mtimeMs,
    sparse: isFile && stats.blocks * 512 < size,
    stamped: ctimeMs !== mtimeMs,
    shared: isFile && stats.nlink > 1,
    target,
  };
}

/** A string is quicker, and is the same bytes if they are ASCII. */
function toPath(name: string): string | Buffer {
  return /[\x80-\xff]/.test(name) ? toBytes(name) : name;
}

/** Undefined if the call fails with one of these errnos. */
function unless<T>(errnos: string[], call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    if (errnos.includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}
