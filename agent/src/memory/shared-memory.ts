// The memory in which the serving process keeps whatever the next one must know: a file with no name, which the keeper
// holds open. Everything in it is changed in steps that each leave it whole, so a kill needs no warning.
import { fstatSync, ftruncateSync } from "node:fs";
import { createMemoryFile, mapFile, openPipe } from "@guestwire/linux";
import { errnoOf } from "../fault.ts";
import { ByteQueue, UNCHARGED } from "./byte-queue.ts";
import { PAGE_BYTES, Pages } from "./pages.ts";
import { Slot, Slots } from "./slots.ts";
import { type StagingPipe, Transfers } from "./transfers.ts";
import { SharedValues } from "./values.ts";

/**
 * Covers the layout of the file, and the meaning of every slot, value and held descriptor. An upgrade hands all of them
 * to another release, so an agent that raises this must go on reading the earlier formats.
 */
export const SHARED_FORMAT = 1;

/** The file is sparse, so its size costs nothing. It is less only under a limit on the size of files. */
const FILE_BYTES = 2 ** 40;
const MIN_FILE_BYTES = 2 ** 30;
/** The file's first page holds the format and the count of groups, and after those the root slot. */
const [FORMAT, GROUP_COUNT] = [0, 1];
const ROOT_AT = 256;
/** The root's numbers, after those that `Transfers` uses. */
const [LAST_SERIAL, SLOT_TABLE, VALUES, SETTINGS] = [8, 9, 10, 11];
const LEDGER_PREFIX = "ledger/";

/** What the keeper must hold. */
export interface SharedFiles {
  memoryFd: number;
  staging: StagingPipe;
}

export class SharedMemory {
  readonly files: SharedFiles;
  /** It comes from an earlier serving process. */
  readonly inherited: boolean;
  readonly slots: Slots;
  readonly transfers: Transfers;
  /** For what callers make the agent hold. It is charged to the budget. */
  readonly values: SharedValues;
  /** For the agent's own set-up, which the budget does not cover. */
  readonly settings: SharedValues;
  readonly #pages: Pages;
  readonly #ledgers = new Map<string, ByteQueue>();

  constructor(inherited?: SharedFiles) {
    this.inherited = inherited !== undefined;
    this.files = inherited ?? { memoryFd: createSparseFile(), staging: openPipe() };
    const { memoryFd, staging } = this.files;
    const first = mapFile(memoryFd, 0, PAGE_BYTES);
    const header = new Float64Array(first, 0, 2);
    if (!inherited) header[FORMAT] = SHARED_FORMAT;
    if (header[FORMAT] !== SHARED_FORMAT) {
      throw new Error(
        `the running agent's memory has format ${header[FORMAT]}, and this one reads format ${SHARED_FORMAT}: restart the agent to change to it`,
      );
    }
    this.#pages = new Pages(memoryFd, PAGE_BYTES, header.subarray(GROUP_COUNT));
    const root = Slot.root(first, ROOT_AT, this.#pages);
    this.slots = new Slots(root.home(SLOT_TABLE), LAST_SERIAL);
    this.transfers = new Transfers(memoryFd, staging, root);
    if (inherited) this.transfers.recover(this.#pages, this.slots);
    this.values = new SharedValues(root.home(VALUES));
    this.settings = new SharedValues(root.home(SETTINGS));
    for (const [key, index] of this.settings.entries<number>(LEDGER_PREFIX))
      this.#ledgers.set(key, new ByteQueue(UNCHARGED, this.slots.claim(index).home(0)));
  }

  /** How much of the guest's memory the file takes, whether this process has touched it or not. */
  get residentBytes(): number {
    return fstatSync(this.files.memoryFd).blocks * 512;
  }

  /** A queue that lasts as long as the agent, for entries whose size divides a page's. Its user charges for them. */
  ledger(name: string): ByteQueue {
    const key = LEDGER_PREFIX + name;
    let ledger = this.#ledgers.get(key);
    if (!ledger) {
      const slot = this.slots.take();
      this.settings.set(key, slot.index);
      ledger = new ByteQueue(UNCHARGED, slot.home(0));
      this.#ledgers.set(key, ledger);
    }
    return ledger;
  }

  /** Once every execution has been taken over, what is left belonged to those that were forgotten or never stored. */
  freeUnclaimed(): void {
    this.slots.freeUnclaimed();
    this.#pages.freeUnclaimed();
  }
}

function createSparseFile(): number {
  const fd = createMemoryFile();
  for (let bytes = FILE_BYTES; bytes >= MIN_FILE_BYTES; bytes /= 2) {
    try {
      ftruncateSync(fd, bytes);
      return fd;
    } catch (error) {
      if (errnoOf(error) !== "EFBIG") throw error;
    }
  }
  throw new Error(
    "the limit on file size (ulimit -f) is under 1 GiB: raise it, and limit commands with --ulimit fsize",
  );
}
