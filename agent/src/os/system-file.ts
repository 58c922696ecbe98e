import { readFileSync, type Stats, statSync } from "node:fs";

/**
 * File times are coarse, so a file that changed this recently could change again and keep the same time. It is not
 * cached.
 */
const SETTLED_MS = 2000;

/** A file in /etc that every start consults. It is read and parsed again only when it has changed. */
export class SystemFile<T> {
  #last: { stats: Stats; value: T } | undefined;
  readonly #absent: T;

  constructor(
    readonly path: string,
    private readonly parse: (content: Buffer) => T,
    private readonly maxBytes = Infinity,
  ) {
    this.#absent = parse(Buffer.alloc(0));
  }

  /** A file that is missing, or is not a regular file, is parsed as if it were empty. */
  read(): T {
    const stats = statSync(this.path, { throwIfNoEntry: false });
    if (!stats?.isFile()) return this.#absent;
    if (this.#last && sameVersion(this.#last.stats, stats)) return this.#last.value;
    if (stats.size > this.maxBytes)
      throw new Error(`it has ${stats.size} bytes, and at most ${this.maxBytes} are read`);
    const value = this.parse(readFileSync(this.path));
    this.#last = Math.abs(Date.now() - stats.ctimeMs) > SETTLED_MS ? { stats, value } : undefined;
    return value;
  }
}

function sameVersion(a: Stats, b: Stats): boolean {
  return a.dev === b.dev && a.ino === b.ino && a.size === b.size && a.ctimeMs === b.ctimeMs;
}
