// A watch's events, numbered from 0. A reader is only a position, so reading consumes nothing. When there are too many
// events the oldest are dropped, and a reader that has not read them yet is told so.
import type { ByteString } from "@guestwire/linux";
import type { FileEventTypeName } from "@guestwire/protocol";
import type { Budget } from "../memory/budget.ts";

/** The memory for an event, not counting its path. */
const EVENT_BYTES = 160;
/** A log may hold this much however full the budget is, because its watch is charged for that amount in advance. */
export const ASSURED_LOG_BYTES = 64 * 1024;
const MAX_LOG_BYTES = 16 * 1024 * 1024;
const BUDGET_SHARE = 1 / 8;
const PAGE_EVENTS = 1000;
const PAGE_PATH_BYTES = 128 * 1024;
/** How many events are kept behind the most advanced reader, for readers that lag. */
const HISTORY_EVENTS = 4096;

export interface LoggedEvent {
  type: FileEventTypeName;
  /** Relative to the watched path, and empty for that path itself. */
  path: ByteString;
  isDirectory: boolean;
}

export class EventLog {
  /** The position after the last event. */
  end = 0;
  /** The furthest position that any reader has been given. */
  given = 0;
  #start = 0;
  #bytes = 0;
  readonly #events = new Map<number, LoggedEvent>();
  /** For each path whose latest event says that it was created or modified, the position of that event. */
  readonly #latestChange = new Map<ByteString, number>();

  constructor(private readonly budget: Budget) {}

  append(event: LoggedEvent): void {
    const { type, path } = event;
    // If no reader has been given the earlier event for this path yet, whoever reads it will do so after this change,
    // so a second event adds nothing.
    if (type === "modified" && (this.#latestChange.get(path) ?? -1) >= this.given) return;
    const maxBytes = Math.min(MAX_LOG_BYTES, this.budget.limit * BUDGET_SHARE);
    const bytes = bytesOf(event);
    this.shrinkUntil(() => this.#bytes + bytes <= maxBytes && this.budget.hasFree(bytes, "result"));
    if (type === "created" || type === "modified") this.#latestChange.set(path, this.end);
    else this.#latestChange.delete(path);
    this.#events.set(this.end++, event);
    this.#resize(bytes);
  }

  /** A page of the events from `position` on, or undefined if the first of them has been dropped. */
  read(position: number): LoggedEvent[] | undefined {
    if (position < this.#start) return undefined;
    while (this.#start < position - HISTORY_EVENTS) this.#dropOldest();
    const page: LoggedEvent[] = [];
    for (let pathBytes = 0; page.length < PAGE_EVENTS && pathBytes < PAGE_PATH_BYTES; ) {
      const event = this.#events.get(position + page.length);
      if (!event) break;
      page.push(event);
      pathBytes += event.path.length;
    }
    this.given = Math.max(this.given, position + page.length);
    return page;
  }

  /** The position for a reader that wants only what happens from now on. */
  skipToEnd(): number {
    this.given = this.end;
    return this.end;
  }

  /** Drops the oldest events until `enough` is true, but never shrinks the log below ASSURED_LOG_BYTES. */
  shrinkUntil(enough: () => boolean): void {
    while (this.#bytes > ASSURED_LOG_BYTES && !enough()) this.#dropOldest();
  }

  clear(): void {
    while (this.#start < this.end) this.#dropOldest();
  }

  #dropOldest(): void {
    const event = this.#events.get(this.#start) as LoggedEvent;
    if (this.#latestChange.get(event.path) === this.#start) this.#latestChange.delete(event.path);
    this.#events.delete(this.#start++);
    this.#resize(-bytesOf(event));
  }

  #resize(change: number): void {
    const charged = (): number => Math.max(0, this.#bytes - ASSURED_LOG_BYTES);
    const before = charged();
    this.#bytes += change;
    if (charged() !== before) this.budget.add(charged() - before);
  }
}

function bytesOf({ path }: LoggedEvent): number {
  return EVENT_BYTES + path.length;
}
