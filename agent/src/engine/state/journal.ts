// The file in which executions are stored: lines of JSON, a header and then entries. A line is written straight to the kernel
// with no fsync, so it survives the agent's death at the cost of one system call.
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
/** Bounds the time that a start can take. No agent's own file comes near it. */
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

  /** The lines of the file, if there is one, with only one in memory at a time. Of a line that is too long, its beginning. */
  *lines(): Iterable<string> {
    const fd = this.#openToRead();
    if (fd === undefined) return;
    try {
      const buffer = Buffer.allocUnsafeSlow(MAX_LINE_BYTES);
      let [filled, skipping] = [0, false];
      for (let total = 0; total < MAX_FILE_BYTES; ) {
        // Short reads keep most of the buffer untouched, and so out of memory.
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

  /** Moves what is at the path out of the way, for a person or a newer agent to look at. Returns where it went. */
  setAside(): string {
    const aside = `${this.path}.unread`;
    rmSync(aside, { force: true, recursive: true });
    renameSync(this.path, aside);
    return aside;
  }

  /** Returns the bytes written. Only after a `rewrite`. */
  append(entry: Entry): number {
    // The newline comes first, so that a torn line cannot take the next one with it.
    const bytes = write(this.#fd as number, `\n${JSON.stringify(entry)}`);
    this.bytes += bytes;
    return bytes;
  }

  /** Replaces the file in one step or, on a full disk, writes over it. After a failure the old one is as it was. */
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
      // A FIFO would otherwise block the open.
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
      // On a full disk, it would keep the room that the next start needs.
      rmSync(fresh, { force: true });
      throw error;
    }
  }

  /** Uses the blocks that the file already has. False if they are too few. */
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
