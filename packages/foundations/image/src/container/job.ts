import { getHeapStatistics } from "node:v8";
import type { Progress } from "../progress.ts";
import type { Inode } from "./inodes.ts";

/** An estimate of the memory that one name and its inode take, apart from the name's text. */
const OVERHEAD_BYTES = 600;

export interface JobOptions {
  progress: Progress;
  /** Called with the number of bytes that the current step has processed. */
  onBytes?: (done: number, total: number) => void;
  signal?: AbortSignal;
}

/** The state that all the steps of making one disk share: scratch files, warnings, progress, and a memory budget. */
export class Job {
  readonly warnings: string[] = [];
  readonly progress: Progress;
  readonly signal: AbortSignal | undefined;
  readonly #onBytes: JobOptions["onBytes"];
  readonly #scratch: string;
  #scratchFiles = 0;
  #heldBytes = 0;
  readonly #maxHeldBytes = getHeapStatistics().heap_size_limit / 2;

  constructor(scratch: string, { progress, onBytes, signal }: JobOptions) {
    this.#scratch = scratch;
    this.progress = progress;
    this.#onBytes = onBytes;
    this.signal = signal;
  }

  /** Returns a new path in a private folder that is removed when the job ends. */
  scratchFile(): string {
    return `${this.#scratch}/${this.#scratchFiles++}`;
  }

  /** Passes the chunks on, reporting progress towards `total`. Throws once the job is aborted. */
  async *metered(chunks: AsyncIterable<Buffer>, total: number): AsyncGenerator<Buffer> {
    let done = 0;
    for await (const chunk of chunks) {
      this.signal?.throwIfAborted();
      done += chunk.length;
      this.#onBytes?.(Math.min(done, total), total);
      yield chunk;
    }
  }

  /** Charges an inode's extended attributes and link target to the memory budget. */
  chargeDetails(inode: Inode): void {
    if (inode.kind === "symlink") this.charge(inode.target);
    for (const [name, value] of inode.attributes ?? []) this.charge(name + value);
  }

  /** Charges a file's full path, which is kept in memory while the disk is written. */
  chargePath(names: readonly string[]): void {
    for (const name of names) this.#heldBytes += name.length + 1;
  }

  /**
   * Charges a name that stays in memory. Throws past half of Node's heap, so that endless files cause an error, not a
   * crash.
   */
  charge(name: string): void {
    this.#heldBytes += OVERHEAD_BYTES + name.length;
    if (this.#heldBytes <= this.#maxHeldBytes) return;
    throw new Error("it has more files than Node's memory can list: raise --max-old-space-size in NODE_OPTIONS");
  }
}

/** Runs `work`, and prefixes the message of any error with `what`. */
export async function during<T>(what: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw new Error(`${what}: ${(cause as Error).message}`, { cause });
  }
}
