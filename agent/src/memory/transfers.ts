// Moves bytes between programs and the shared memory, so that a kill at any instant neither loses nor repeats one.
//
// `read` and `write` will not do: a process that is killed as they return never learns their count. So output is spliced
// from its pipe into the memory's file, and the kernel stores the count. A terminal's output, and all input, go through a
// staging pipe that outlives the serving process. What is still in that pipe tells how far a transfer had got. (Input
// cannot be spliced from the file: the pipe would refer to the file's pages, which are used again.)
import { type Descriptor, pipeCapacity, pipeState, WOULD_BLOCK } from "@guestwire/linux";
import type { ByteSource, QueueHome } from "./byte-queue.ts";
import { PAGE_BYTES, type Page, type Pages } from "./pages.ts";
import type { Slot, Slots } from "./slots.ts";

/** What is staged and not taken was copied for nothing. This much is worth a try, however full the program's input is. */
const MIN_STAGED_BYTES = 4096;
/** A terminal gives no more at a time, and the kernel would allocate for all that is asked. */
const TERMINAL_READ_BYTES = 4096;

/** The numbers of the slot that says which transfer is under way. The indexes are stored plus one, and 0 is none. */
const [OUTPUT_PAGE, INPUT_SLOT, INPUT_NUMBER, INPUT_STAGED_TO] = [0, 1, 2, 3];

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

  /** Finishes the transfer during which the last serving process died. Do it before its queues are opened. */
  recover(pages: Pages, slots: Slots): void {
    const { current } = this;
    const { unreadBytes } = pipeState(this.staging.read.fd);
    if (current.get(OUTPUT_PAGE) > 0) {
      this.#unstage(pages.at(current.get(OUTPUT_PAGE) - 1), unreadBytes);
    } else if (current.get(INPUT_SLOT) > 0) {
      const slot = slots.at(current.get(INPUT_SLOT) - 1);
      slot.set(current.get(INPUT_NUMBER), current.get(INPUT_STAGED_TO) - unreadBytes);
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
   * Writes to a program's input, and advances the start of the queue at `home` by what it took. Returns that count,
   * WOULD_BLOCK, or 0 if nobody will read it.
   */
  write(to: Descriptor, isPipe: boolean, bytes: Uint8Array, home: QueueHome): number {
    const mayStage = isPipe && bytes.length > MIN_STAGED_BYTES && !to.closed;
    const room = Math.max(mayStage ? pipeCapacity(to) - pipeState(to.fd).unreadBytes : 0, MIN_STAGED_BYTES);
    const wanted = Math.min(bytes.length, room);
    let written = 0;
    while (written < wanted) {
      const staged = this.staging.write.write(bytes, written, wanted - written);
      const count = this.#passStaged(to, staged, home) ?? to.write(bytes, written, wanted - written);
      if (count <= 0) return written || count;
      written += count;
      if (count !== staged) break;
    }
    return written;
  }

  #passStaged(to: Descriptor, staged: number, { slot, number }: QueueHome): number | undefined {
    if (staged <= 0) return undefined;
    const { current } = this;
    const before = slot.get(number);
    current.set(INPUT_NUMBER, number);
    current.set(INPUT_STAGED_TO, before + staged);
    current.set(INPUT_SLOT, slot.index + 1);
    const count = this.staging.read.spliceTo(to, staged);
    slot.set(number, before + Math.max(count ?? 0, 0));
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

/** For what `splice` refuses, such as a terminal on the first releases of Linux 5.10. */
function readPlainly(from: Descriptor, page: Page, length: number): number {
  // If the kernel has no memory for the page, this ends the process. `read` would fail, and that would pass for the end.
  page.bytes.fill(0, page.filled, page.filled + length);
  page.residentBytes = PAGE_BYTES;
  const count = from.read(page.bytes, page.filled, length);
  if (count > 0) page.filled += count;
  return count;
}
