// The journal is the file in the state directory from which a new agent learns of earlier executions, after the keeper
// has died and the shared memory is lost. It holds lines of JSON: a header, and then entries. Each line is one `write`
// with no `fsync`, so it survives the agent's death, though not a power cut.
import {
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { errnoOf } from "../../fault.ts";
import { readStat } from "../../os/proc.ts";
import { type Entry, FORMAT, type Header } from "./entries.ts";

/** Longer than any line that an agent has written. */
const MAX_LINE_BYTES = 8 * 1024 * 1024;
/** Bounds how long the agent's start-up can spend reading. No journal that an agent has written comes near it. */
const MAX_FILE_BYTES = 2 ** 31;
const NEWLINE = 0x0a;
const WRITE_BYTES = 64 * 1024;

export class Journal {
  readonly path: string;
  readonly bootId = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  /** The size of the file. */
  bytes = 0;
  #fd: number | undefined;

  /** The directory counts as in use for as long as the process `agentPid` lives. */
  constructor(
    private readonly directory: string,
    readonly agentPid: number,
  ) {
    this.path = join(directory, "journal.jsonl");
  }

  /**
   * Yields the lines of the file, if it exists, with only one in memory at a time. For a line that is too long, it
   * yields only the beginning.
   */
  *lines(): Iterable<string> {
    const fd = this.#openToRead();
    if (fd === undefined) return;
    try {
      const buffer = Buffer.allocUnsafeSlow(MAX_LINE_BYTES);
      let [filled, skipping] = [0, false];
      for (let total = 0; total < MAX_FILE_BYTES; ) {
        // Short reads leave most of the buffer untouched, so the kernel never backs that part with memory.
        const count = readSync(fd, buffer, filled, Math.min(buffer.length - filled, 256 * 1024), null);
        total += count;
        const data = buffer.subarray(0, filled + count);
        let from = 0;
        for (let end = data.indexOf(NEWLINE, filled); end >= 0; end = data.indexOf(NEWLINE, from)) {
          if (!skipping && end > from) yield data.toString("utf8", from, end);
          [from, skipping] = [end + 1, false];
        }
        filled = from > 0 ? data.copy(buffer, 0, from) : data.length;
        if (count > 0 && filled < buffer.length) continue;
        if (!skipping && filled > 0) yield buffer.toString("utf8", 0, count === 0 ? filled : 1024);
        if (count === 0) return;
        [filled, skipping] = [0, true];
      }
      throw new Error(`only its first ${MAX_FILE_BYTES} bytes were read`);
    } finally {
      closeSync(fd);
    }
  }

  /** Renames an unreadable journal, so that a person or a newer agent can examine it. Returns the new path. */
  setAside(): string {
    const aside = `${this.path}.unread`;
    rmSync(aside, { force: true, recursive: true });
    renameSync(this.path, aside);
    return aside;
  }

  /** Returns the count of bytes written. `rewrite` must have been called first, because it opens the file. */
  append(entry: Entry): number {
    // The newline comes first, so that a torn line cannot damage the next one.
    const bytes = write(this.#fd as number, `\n${JSON.stringify(entry)}`);
    this.bytes += bytes;
    return bytes;
  }

  /**
   * Replaces the file atomically or, if the disk is full, overwrites it in place. If this throws for lack of space, the
   * old file is unchanged.
   */
  rewrite(entries: () => Iterable<Entry>): void {
    const header: Header = {
      format: FORMAT,
      bootId: this.bootId,
      agent: { pid: this.agentPid, startTime: readStat(this.agentPid)?.startTime },
    };
    function* texts(): Iterable<string> {
      let text = JSON.stringify(header);
      for (const entry of entries()) {
        text += `\n${JSON.stringify(entry)}`;
        if (text.length < WRITE_BYTES) continue;
        yield text;
        text = "";
      }
      yield text;
    }
    try {
      this.#replace(texts());
    } catch (error) {
      if (errnoOf(error) !== "ENOSPC" && errnoOf(error) !== "EDQUOT") throw error;
      if (!this.#overwrite(texts)) throw error;
    }
  }

  #openToRead(): number | undefined {
    try {
      // Without O_NONBLOCK, the open would block if the path were a FIFO.
      const fd = openSync(this.path, constants.O_RDONLY | constants.O_NONBLOCK);
      if (fstatSync(fd).isFile()) return fd;
      closeSync(fd);
      throw new Error("it is not a regular file");
    } catch (error) {
      if (errnoOf(error) === "ENOENT") return undefined;
      throw error;
    }
  }

  #replace(texts: Iterable<string>): void {
    const fresh = `${this.path}.new`;
    mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    rmSync(fresh, { force: true, recursive: true });
    const fd = openSync(fresh, "wx", 0o600);
    try {
      let bytes = 0;
      for (const text of texts) bytes += write(fd, text);
      renameSync(fresh, this.path);
      this.#use(fd, bytes);
    } catch (error) {
      closeSync(fd);
      // On a full disk, the partial file would take the space that the next attempt needs.
      rmSync(fresh, { force: true });
      throw error;
    }
  }

  /** Writes into the blocks that the file already has. Returns false, having changed nothing, if they are too few. */
  #overwrite(texts: () => Iterable<string>): boolean {
    let bytes = 0;
    for (const text of texts()) bytes += Buffer.byteLength(text);
    const fd = openSync(this.path, constants.O_WRONLY | constants.O_CREAT | constants.O_NONBLOCK, 0o600);
    try {
      const fits = fstatSync(fd).blocks * 512 >= bytes;
      if (fits) {
        for (const text of texts()) write(fd, text);
        ftruncateSync(fd, bytes);
        this.#use(fd, bytes);
      }
      return fits;
    } finally {
      if (this.#fd !== fd) closeSync(fd);
    }
  }

  #use(fd: number, bytes: number): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = fd;
    this.bytes = bytes;
  }
}

function write(fd: number, text: string): number {
  writeFileSync(fd, text);
  return Buffer.byteLength(text);
}
