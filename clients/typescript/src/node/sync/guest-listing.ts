// Reads the guest's answers to Scan. Nothing in them is trusted: every name is checked before it joins a path.
import { SCANNED_FLAGS, SCANNED_STATUS_BYTES, type ScannedDirectory, type ScannedParent } from "@guestwire/protocol";
import { brokenReply, VMError } from "../../error.ts";
import { checkName, MAX_PATH_BYTES } from "../copy/guest-tree.ts";
import { type Item, type Listing, type Parent, typeOf } from "./side.ts";

/** What one sync may hold of the guest's tree: about two million entries. */
const MAX_HELD_BYTES = 512 * 1024 * 1024;
const ENTRY_BYTES = 200;
/** A rule takes about this much more memory once it is compiled. */
const RULE_GROWTH = 32;
/** The years 1 to 9999, which are what a guest can be told. */
const [EARLIEST_MS, LATEST_MS] = [-62_135_596_800_000, 253_402_300_799_000];

function latin1({ buffer, byteOffset, length }: Uint8Array): string {
  return Buffer.from(buffer, byteOffset, length).toString("latin1");
}

export class ListingReader {
  #heldBytes = 0;

  rulesOf(rules: Uint8Array): string {
    this.#hold(rules.length * RULE_GROWTH);
    return latin1(rules);
  }

  parentsOf(parents: ScannedParent[]): Parent[] {
    const pathBytes = parents.reduce((sum, { child }) => sum + child.length + 1, 0);
    if (pathBytes > MAX_PATH_BYTES) throw brokenReply(`it gave parents of over ${MAX_PATH_BYTES} bytes`);
    return parents.map(({ rules, child }) => {
      checkName(latin1(child), "");
      return { rules: this.rulesOf(rules), child: latin1(child) };
    });
  }

  /** Adds the entries of one answer to the listing of the folder at `path`. Returns the last name, or else `after`. */
  addTo({ items }: Listing, path: string, scanned: ScannedDirectory, after: string): string {
    const names = latin1(scanned.names).split("\0");
    const { statuses, linkTargets } = scanned;
    if (names.pop() !== "" || statuses.length !== names.length * SCANNED_STATUS_BYTES)
      throw brokenReply("its names and statuses do not fit together");
    this.#hold(names.length * (ENTRY_BYTES + path.length) + scanned.names.length);
    const view = new DataView(statuses.buffer, statuses.byteOffset, statuses.length);
    let last = after;
    let links = 0;
    names.forEach((name, index) => {
      checkName(name, last);
      if (path.length + name.length >= MAX_PATH_BYTES)
        throw brokenReply(`it listed a path of over ${MAX_PATH_BYTES} bytes`);
      const item = itemAt(view, index * SCANNED_STATUS_BYTES);
      if (item.type === "link") item.target = this.#targetOf(linkTargets[links++]);
      items.set(name, item);
      last = name;
    });
    return last;
  }

  #targetOf(bytes: Uint8Array | undefined): string {
    if (!bytes?.length || bytes.includes(0)) throw brokenReply("it gave a link no proper target");
    this.#hold(bytes.length);
    return latin1(bytes);
  }

  /** A guest can make up entries without end. */
  #hold(bytes: number): void {
    this.#heldBytes += bytes;
    if (this.#heldBytes > MAX_HELD_BYTES)
      throw new VMError("QUOTA_EXCEEDED", "there are too many entries to hold in memory: sync the tree in parts");
  }
}

export function toMs(seconds: number, nanos: number): number {
  if (nanos < 0 || nanos >= 1e9) throw brokenReply(`it gave a time with ${nanos} nanoseconds`);
  return Math.min(LATEST_MS, Math.max(EARLIEST_MS, seconds * 1000 + nanos / 1e6));
}

function itemAt(view: DataView, at: number): Item {
  const mode = view.getUint16(at + 20, true);
  const flags = view.getUint16(at + 22, true);
  const type = typeOf(mode);
  const seconds = view.getUint32(at + 8, true) + view.getInt32(at + 12, true) * 2 ** 32;
  return {
    type,
    size: type === "file" ? view.getUint32(at, true) + view.getUint32(at + 4, true) * 2 ** 32 : 0,
    mode: mode & 0o7777,
    modifiedMs: toMs(seconds, view.getUint32(at + 16, true)),
    sparse: (flags & SCANNED_FLAGS.sparse) !== 0,
    stamped: (flags & SCANNED_FLAGS.stamped) !== 0,
    shared: false,
    target: "",
  };
}
