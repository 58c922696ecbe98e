import { getHeapStatistics } from "node:v8";
import type { Progress } from "../progress.ts";
import type { Inode } from "./inodes.ts";

/** About what a name costs in memory beside its text, with its inode. */
const OVERHEAD_BYTES = 600;

export interface JobOptions {
  progress: Progress;
  /** Is told how far the current step has come. */
  onBytes?: (done: number, total: number) => void;
  signal?: AbortSignal;
}

/** What every step of making one disk shares. */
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

  /** A new path in a private folder that goes when the job ends. */
  scratchFile(): string {
    return `${this.#scratch}/${this.#scratchFiles++}`;
  }

  /** Passes bytes on, reports how many of `total` have gone by, and stops if the job is given up. */
  async *metered(chunks: AsyncIterable<Buffer>, total: number): AsyncGenerator<Buffer> {
    let done = 0;
    for await (const chunk of chunks) {
      this.signal?.throwIfAborted();
      done += chunk.length;
      this.#onBytes?.(Math.min(done, total), total);
      yield chunk;
    }
  }

  /** Counts an inode's attributes and its link's target. */
  holdDetails(inode: Inode): void {
    if (inode.kind === "symlink") this.hold(inode.target);
    for (const [name, value] of inode.attributes ?? []) this.hold(name + value);
  }

  /** Counts a file's whole path, which is kept while the disk is written. */
  holdPath(names: readonly string[]): void {
    for (const name of names) this.#heldBytes += name.length + 1;
  }

  /** Counts a name that stays in memory, so that an endless list of files is an error and not a crash. */
  hold(name: string): void {
    this.#heldBytes += OVERHEAD_BYTES + name.length;
    if (this.#heldBytes <= this.#maxHeldBytes) return;
    throw new Error("it has more files than Node's memory can list: raise --max-old-space-size in NODE_OPTIONS");
  }
}

/** Puts what was being done in front of an error's message. */
export async function during<T>(what: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw new Error(`${what}: ${(cause as Error).message}`, { cause });
  }
}
