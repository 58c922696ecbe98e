// The shared memory holds everything that the next serving process must know if this one dies. It is an anonymous file
// that the keeper holds open and that each serving process maps. Every change to it is made in steps that each leave it
// consistent, so the process can be killed at any instant.
//
// It offers four kinds of storage, all built on the pages of pages.ts:
// - Queues of bytes (byte-queue.ts), for output and input.
// - Slots of numbers (slots.ts), for cursors and flags that change often.
// - Maps of JSON values (values.ts), for records and settings.
// - Ledgers, which are queues that have a name and last as long as the agent.
import { fstatSync, ftruncateSync } from "node:fs";
import { createMemoryFile, mapFile, openPipe } from "@guestwire/linux";
import { errnoOf } from "../fault.ts";
import { ByteQueue, UNCHARGED } from "./byte-queue.ts";
import { PAGE_BYTES, Pages } from "./pages.ts";
import { Slot, Slots } from "./slots.ts";
import { type StagingPipe, Transfers } from "./transfers.ts";
import { SharedValues } from "./values.ts";

/**
 * The version of the file's layout, and of the meaning of every slot, value and held descriptor. An upgrade hands all
 * of these to another release, so an agent that raises this number must still read the earlier formats.
 */
export const SHARED_FORMAT = 1;

/** The file is sparse, so its size costs nothing. A smaller one is used only if RLIMIT_FSIZE forbids this size. */
const FILE_BYTES = 2 ** 40;
const MIN_FILE_BYTES = 2 ** 30;
/**
 * The file's first page holds the format's version and the number of groups of pages, and after those the root slot.
 */
const [FORMAT, GROUP_COUNT] = [0, 1];
const ROOT_AT = 256;
/** The fields of the root slot. `Transfers` uses the ones before these. */
const [LAST_SERIAL, SLOT_TABLE, VALUES, SETTINGS] = [8, 9, 10, 11];
const LEDGER_PREFIX = "ledger/";

/** The descriptors that the keeper holds for the next serving process. */
export interface SharedFiles {
  memoryFd: number;
  staging: StagingPipe;
}

export class SharedMemory {
  readonly files: SharedFiles;
  /** An earlier serving process created this memory. */
  readonly inherited: boolean;
  readonly slots: Slots;
  readonly transfers: Transfers;
  /** Values that callers make the agent hold. They are charged to the budget. */
  readonly values: SharedValues;
  /** The agent's own settings and state, which are not charged to the budget. */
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
    this.slots = new Slots(root.queueAt(SLOT_TABLE), LAST_SERIAL);
    this.transfers = new Transfers(memoryFd, staging, root);
    if (inherited) this.transfers.recover(this.#pages, this.slots);
    this.values = new SharedValues(root.queueAt(VALUES));
    this.settings = new SharedValues(root.queueAt(SETTINGS));
    for (const [key, index] of this.settings.entries<number>(LEDGER_PREFIX))
      this.#ledgers.set(key, new ByteQueue(UNCHARGED, this.slots.claim(index).queueAt(0)));
  }

  /** How much of the guest's memory the file takes, whether this process has touched it or not. */
  get residentBytes(): number {
    return fstatSync(this.files.memoryFd).blocks * 512;
  }

  /**
   * Opens or creates the ledger with this name. An entry whose size divides the page size never spans two pages. The
   * caller has to charge the budget for what it appends.
   */
  ledger(name: string): ByteQueue {
    const key = LEDGER_PREFIX + name;
    let ledger = this.#ledgers.get(key);
    if (!ledger) {
      const slot = this.slots.allocate();
      this.settings.set(key, slot.index);
      ledger = new ByteQueue(UNCHARGED, slot.queueAt(0));
      this.#ledgers.set(key, ledger);
    }
    return ledger;
  }

  /**
   * Call this once every execution has been taken over. The slots and pages that nobody has claimed by then belonged to
   * executions that were forgotten or never saved.
   */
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
