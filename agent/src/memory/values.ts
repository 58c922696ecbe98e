// A map from keys to JSON values that outlives the serving process.
//
// It is stored as an append-only log of lines. A line is a newline, the key as JSON, a tab, the value, and a second
// tab. An empty value deletes the key. A line that a kill cut short lacks the second tab, and is ignored. The newest
// complete line for a key is its live line, and the log is compacted when dead lines take too much room.
import { ByteQueue, type MemoryAccount, type QueueLocation, UNCHARGED } from "./byte-queue.ts";

/** The log is compacted when it is this many times as long as its live lines, plus SLACK_BYTES. */
const MAX_GROWTH = 1.5;
const GROWTH_AFTER_COMPACTING = 1.25;
const SLACK_BYTES = 256 * 1024;
/** About what a key and its entry in `#lines` take on the heap. */
const KEY_BYTES = 128;
const [NEWLINE, TAB] = [0x0a, 0x09];

interface Line {
  from: number;
  bytes: number;
}

export class SharedValues {
  readonly #queue: ByteQueue;
  /** The live lines, in the order in which they lie in the queue. */
  readonly #lines = new Map<string, Line>();
  #liveBytes = 0;
  #account = UNCHARGED;
  #charged = 0;

  constructor(location: QueueLocation) {
    this.#queue = new ByteQueue(UNCHARGED, location);
    const { start, end } = this.#queue;
    const text = Buffer.concat(this.#queue.views(start, end));
    for (let from = 0, to = 0; from < text.length; from = to) {
      to = text.indexOf(NEWLINE, from + 1);
      if (to < 0) to = text.length;
      const keyEnd = text.indexOf(TAB, from);
      if (text[to - 1] !== TAB || keyEnd === to - 1) continue;
      const isDeletion = keyEnd === to - 2;
      const key = JSON.parse(text.toString("utf8", from + 1, keyEnd));
      this.#note(key, isDeletion ? undefined : { from: start + from, bytes: to - from });
    }
  }

  /** Charges `account` for the map's present content, and for every later change. */
  chargeTo(account: MemoryAccount): void {
    this.#account = account;
    this.#charged = 0;
    this.#charge();
  }

  get<T>(key: string): T | undefined {
    const line = this.#lines.get(key);
    if (!line) return undefined;
    const text = Buffer.concat(this.#viewsOf(line));
    return JSON.parse(text.toString("utf8", text.indexOf(TAB) + 1));
  }

  /** The stored value or, if there is none, what `make` returns, which is then stored. */
  getOrCreate<T>(key: string, make: () => T): T {
    if (this.#lines.has(key)) return this.get(key) as T;
    const value = make();
    if (value !== undefined) this.set(key, value);
    return value;
  }

  entries<T>(prefix: string): [key: string, value: T][] {
    return this.keys(prefix).map((key) => [key, this.get(key) as T]);
  }

  keys(prefix: string): string[] {
    return [...this.#lines.keys()].filter((key) => key.startsWith(prefix));
  }

  set(key: string, value: unknown): void {
    this.#note(key, this.#append(key, JSON.stringify(value)));
    this.#compact();
  }

  delete(key: string): void {
    if (!this.#lines.has(key)) return;
    this.#append(key, "");
    this.#note(key, undefined);
    this.#compact();
  }

  #append(key: string, json: string): Line {
    const from = this.#queue.end;
    this.#queue.append(Buffer.from(`\n${JSON.stringify(key)}\t${json}\t`));
    return { from, bytes: this.#queue.end - from };
  }

  #note(key: string, line: Line | undefined): void {
    this.#liveBytes += (line?.bytes ?? 0) - (this.#lines.get(key)?.bytes ?? 0);
    this.#lines.delete(key);
    if (line) this.#lines.set(key, line);
    this.#charge();
  }

  #charge(): void {
    const bytes = Math.ceil(MAX_GROWTH * this.#liveBytes) + KEY_BYTES * this.#lines.size;
    this.#account.add(bytes - this.#charged);
    this.#charged = bytes;
  }

  /**
   * Copies the oldest live lines to the end of the log, so that the dead lines around them can be dropped from its
   * start.
   */
  #compact(): void {
    const queue = this.#queue;
    if (queue.length <= MAX_GROWTH * this.#liveBytes + SLACK_BYTES) return;
    for (const [key, line] of this.#lines) {
      queue.dropTo(line.from);
      if (queue.length <= GROWTH_AFTER_COMPACTING * this.#liveBytes) return;
      const from = queue.end;
      for (const view of this.#viewsOf(line)) queue.append(view);
      this.#note(key, { from, bytes: line.bytes });
    }
    queue.dropTo(queue.end);
  }

  #viewsOf({ from, bytes }: Line): Buffer[] {
    return this.#queue.views(from, from + bytes);
  }
}
