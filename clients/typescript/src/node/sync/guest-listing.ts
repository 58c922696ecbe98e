// Assembles folder listings from the guest's answers to Scan. The guest is untrusted, so every name is checked before
// it becomes part of a path.
import { SCANNED_STATUS_BYTES, type ScannedDirectory, type ScannedParent } from "@guestwire/protocol";
import { brokenReply, VMError } from "../../error.ts";
import { MAX_HELD_BYTES } from "../../files/listing.ts";
import { checkName, MAX_PATH_BYTES } from "../copy/guest-tree.ts";
import { Listing } from "./listing.ts";
import type { Parent } from "./side.ts";

/** The cost of one entry on top of its path. It makes the limit about two million entries. */
const ENTRY_BYTES = 200;
/** A compiled ignore rule takes about this many times the memory of its text. */
const RULE_GROWTH = 32;

export class ListingReader {
  #heldBytes = 0;
  /** The pages received so far for the folder that is being read. */
  #pages: ScannedDirectory[] = [];
  #names: string[] = [];

  /** The last name received for the current folder, or "" if there is none yet. The next page starts after it. */
  get after(): string {
    return this.#names.at(-1) ?? "";
  }

  parentsOf(parents: ScannedParent[]): Parent[] {
    const pathBytes = parents.reduce((sum, { child }) => sum + child.length + 1, 0);
    if (pathBytes > MAX_PATH_BYTES) throw brokenReply(`it gave parents of over ${MAX_PATH_BYTES} bytes`);
    return parents.map(({ rules, child }) => {
      checkName(latin1(child), "");
      this.#charge(rules.length * RULE_GROWTH);
      return { rules: latin1(rules), child: latin1(child) };
    });
  }

  /** Adds one page of the folder at `path`. */
  add(path: string, page: ScannedDirectory): void {
    const names = latin1(page.names).split("\0");
    if (names.pop() !== "" || page.statuses.length !== names.length * SCANNED_STATUS_BYTES)
      throw brokenReply("its names and statuses do not fit together");
    const targetBytes = page.linkTargets.reduce((sum, { length }) => sum + length + ENTRY_BYTES, 0);
    const entryBytes = names.length * (ENTRY_BYTES + path.length) + page.names.length;
    this.#charge(entryBytes + targetBytes + page.rules.length * RULE_GROWTH);
    let last = this.after;
    for (const name of names) {
      checkName(name, last);
      if (path.length + name.length >= MAX_PATH_BYTES)
        throw brokenReply(`it listed a path of over ${MAX_PATH_BYTES} bytes`);
      this.#names.push(name);
      last = name;
    }
    this.#pages.push(page);
  }

  /** Returns the listing of the current folder. `add` must have been called at least once. */
  finish(): Listing {
    const pages = this.#pages;
    const first = pages[0] as ScannedDirectory;
    const statuses = pages.length === 1 ? first.statuses : Buffer.concat(pages.map((page) => page.statuses));
    const listing = new Listing(this.#names, statuses);
    [this.#pages, this.#names] = [[], []];
    listing.rules = latin1(first.rules);
    listing.isRepository = first.isRepository;
    const targets = (pages.length === 1 ? first.linkTargets : pages.flatMap((page) => page.linkTargets)).values();
    listing.findTargets(() => {
      const target = targets.next().value;
      if (!target?.length || target.includes(0)) throw brokenReply("it gave a link no proper target");
      return latin1(target);
    });
    return listing;
  }

  /** Drops the current folder, which has vanished between two of its pages. */
  discard(): void {
    [this.#pages, this.#names] = [[], []];
  }

  /** Counts memory against the limit, since a hostile guest can invent entries without end. */
  #charge(bytes: number): void {
    this.#heldBytes += bytes;
    if (this.#heldBytes > MAX_HELD_BYTES)
      throw new VMError("QUOTA_EXCEEDED", "there are too many entries to hold in memory: sync the tree in parts");
  }
}

function latin1({ buffer, byteOffset, length }: Uint8Array): string {
  return length === 0 ? "" : Buffer.from(buffer, byteOffset, length).toString("latin1");
}
