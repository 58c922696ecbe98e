// Moves bytes between programs and the shared memory in such a way that a kill at any instant neither loses nor repeats
// a byte.
//
// Plain `read` and `write` cannot do that, because a process that is killed as they return never learns how many bytes
// they moved. So each transfer leaves its count somewhere that survives:
// - Output from a pipe is spliced into the memory's file, and the kernel itself stores the new end offset in the page's
//   header.
// - Output from a terminal, and all input, pass through a staging pipe that the keeper holds open. The root slot says
//   which transfer is in progress, and the bytes that remain in the staging pipe show how far it got.
//
// Input cannot be spliced directly from the file, because the program's pipe would then refer to the file's pages,
// which are reused.
import { type Descriptor, pipeCapacity, pipeState, WOULD_BLOCK } from "@guestwire/linux";
import type { ByteSource, QueueLocation } from "./byte-queue.ts";
import { PAGE_BYTES, type Page, type Pages } from "./pages.ts";
import type { Slot, Slots } from "./slots.ts";

/**
 * Staged bytes that the program's input does not accept were copied for nothing, so only as many are staged as it has
 * room for. This many are always tried.
 */
const MIN_STAGED_BYTES = 4096;
/** A terminal returns no more than this per read, and the kernel would allocate buffers for all that is asked. */
const TERMINAL_READ_BYTES = 4096;

/**
 * The fields that describe the transfer in progress. The page and slot indexes are stored plus one, so that 0 means
 * none.
 */
const [OUTPUT_PAGE, INPUT_SLOT, INPUT_FIELD, INPUT_STAGED_TO] = [0, 1, 2, 3];

export interface StagingPipe {
  read: Descriptor;
  write: Descriptor;
}

export class Transfers {
  #scratch: Buffer | undefined;

  constructor(
    private readonly memoryFd: number,
    private readonly staging: StagingPipe,
    private readonly current: Slot,
  ) {}

  /**
   * Completes the transfer during which the previous serving process died. Call it before any execution's queues are
   * opened.
   */
  recover(pages: Pages, slots: Slots): void {
    const { current } = this;
    const { unreadBytes } = pipeState(this.staging.read.fd);
    if (current.get(OUTPUT_PAGE) > 0) {
      this.#unstage(pages.at(current.get(OUTPUT_PAGE) - 1), unreadBytes);
    } else if (current.get(INPUT_SLOT) > 0) {
      const slot = slots.at(current.get(INPUT_SLOT) - 1);
      slot.set(current.get(INPUT_FIELD), current.get(INPUT_STAGED_TO) - unreadBytes);
    }
    current.set(OUTPUT_PAGE, 0);
    current.set(INPUT_SLOT, 0);
    this.#emptyStagingPipe();
  }

  pipeSource(pipe: Descriptor): ByteSource {
    return (page, length) => this.#moveFromPipe(pipe, page, length);
  }

  terminalSource(master: Descriptor): ByteSource {
    return (page, length) => {
      this.current.set(OUTPUT_PAGE, page.index + 1);
      const staged = master.spliceTo(this.staging.write, Math.min(length, TERMINAL_READ_BYTES));
      this.#unstage(page, staged ?? 0);
      this.current.set(OUTPUT_PAGE, 0);
      return staged ?? readPlainly(master, page, length);
    };
  }

  /**
   * Writes to a program's input, and advances the stored start of the queue at `location` by the bytes that were
   * accepted. Returns their count, WOULD_BLOCK, or 0 if the input has no reader left.
   */
  write(to: Descriptor, isPipe: boolean, bytes: Uint8Array, location: QueueLocation): number {
    const mayStage = isPipe && bytes.length > MIN_STAGED_BYTES && !to.closed;
    const room = Math.max(mayStage ? pipeCapacity(to) - pipeState(to.fd).unreadBytes : 0, MIN_STAGED_BYTES);
    const wanted = Math.min(bytes.length, room);
    let written = 0;
    while (written < wanted) {
      const staged = this.staging.write.write(bytes, written, wanted - written);
      const count = this.#passStaged(to, staged, location) ?? to.write(bytes, written, wanted - written);
      if (count <= 0) return written || count;
      written += count;
      if (count !== staged) break;
    }
    return written;
  }

  #passStaged(to: Descriptor, staged: number, { slot, field }: QueueLocation): number | undefined {
    if (staged <= 0) return undefined;
    const { current } = this;
    const before = slot.get(field);
    current.set(INPUT_FIELD, field);
    current.set(INPUT_STAGED_TO, before + staged);
    current.set(INPUT_SLOT, slot.index + 1);
    const count = this.staging.read.spliceTo(to, staged);
    slot.set(field, before + Math.max(count ?? 0, 0));
    current.set(INPUT_SLOT, 0);
    if (count !== staged) this.#emptyStagingPipe();
    return count;
  }

  #moveFromPipe(pipe: Descriptor, page: Page, length: number): number {
    return pipe.spliceTo(this.memoryFd, length, page.endInFile) ?? readPlainly(pipe, page, length);
  }

  #unstage(page: Page, bytes: number): void {
    for (let left = bytes; left > 0; ) {
      const count = this.#moveFromPipe(this.staging.read, page, left);
      if (count <= 0) throw new Error("the staging pipe has lost a terminal's output");
      left -= count;
    }
  }

  #emptyStagingPipe(): void {
    this.#scratch ??= Buffer.allocUnsafeSlow(PAGE_BYTES);
    while (this.staging.read.read(this.#scratch, 0, PAGE_BYTES) !== WOULD_BLOCK);
  }
}

/** The fallback for a descriptor that `splice` refuses, such as a terminal on the first releases of Linux 5.10. */
function readPlainly(from: Descriptor, page: Page, length: number): number {
  // Touch the page first. If the kernel has no memory for it, that kills this process, whereas a failed `read` would be
  // mistaken for the end of the output.
  page.bytes.fill(0, page.filled, page.filled + length);
  page.residentBytes = PAGE_BYTES;
  const count = from.read(page.bytes, page.filled, length);
  if (count > 0) page.filled += count;
  return count;
}
