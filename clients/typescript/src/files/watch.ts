// `files.watch`: a loop of Watch calls, each from the cursor of the last. Events are fetched only when the caller wants one,
// so a slow caller makes the client hold one answer at most, and the guest says `overflow` if it could not keep the rest.
import {
  type FileEvent as FileEventMessage,
  fileEventTypes,
  type WatchResponse,
  WatchService,
} from "@guestwire/protocol";
import type { GuestPath } from "../api/files.ts";
import type { FileEvent, Watch, WatchOptions } from "../api/watch.ts";
import { isInside, type Located, located } from "../convert/files.ts";
import { decodeText } from "../convert/text.ts";
import { aborted, brokenReply, VMError } from "../error.ts";
import { randomId } from "../random-id.ts";
import { onAbort, sleep, throwIfAborted, within } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";

/** Short enough for a proxy to bear. */
const WAIT_MS = 20_000;
/** Any call may have to make the watch, which lists every folder of the tree. */
const SET_UP_MS = 120_000;
/** After an answer with no events, so that a backend that never waits is not called without a break. */
const PAUSE_MS = 20;
/** How long `close` tries to tell the guest, where a watch that nobody asks about also ends by itself. */
const UNWATCH_MS = 2000;
/** The longest time between two calls, whatever limit the guest reports. */
const MAX_REMINDER_MS = 60_000;
const ANSWER_BYTES = 2 * 1024 * 1024;

/** Resolves once the watch is in place. It closes when `closing` fires. */
export async function watchFiles(
  channel: Channel,
  path: GuestPath,
  { recursive, exclude = [], cursor = "", user, signal }: WatchOptions,
  closing: AbortSignal,
): Promise<Watch> {
  throwIfAborted(signal);
  const request = { ...located(path, user), id: randomId(), recursive, excludes: [exclude].flat() };
  const watch = new FileWatch(channel, request, cursor, signal, closing);
  await watch.open();
  return watch;
}

class FileWatch implements Watch {
  cursor: string;
  readonly #channel: Channel;
  readonly #request: Located & { id: string };
  readonly #ending = new AbortController();
  readonly #stopListening: (() => void)[];
  readonly #events = this.#follow();
  /** The last answer's events that have not been taken, and its cursor. */
  #answer: { events: FileEvent[]; cursor: string } | undefined;
  /** What the iteration throws, if the caller's signal has ended it. */
  #failure: VMError | undefined;
  #closed: Promise<void> | undefined;
  #reminder: ReturnType<typeof setTimeout> | undefined;

  constructor(
    channel: Channel,
    request: Located & { id: string },
    cursor: string,
    signal: AbortSignal | undefined,
    closing: AbortSignal,
  ) {
    this.cursor = cursor;
    this.#channel = channel;
    this.#request = request;
    const fail = (): void => {
      this.#failure = aborted(signal as AbortSignal);
      void this.close();
    };
    this.#stopListening = [onAbort(signal, fail), onAbort(closing, () => void this.close())];
  }

  async open(): Promise<void> {
    try {
      await this.#ask(0);
    } catch (error) {
      void this.close();
      throw error;
    }
  }

  next(): Promise<IteratorResult<FileEvent>> {
    return this.#events.next();
  }

  async return(): Promise<IteratorResult<FileEvent>> {
    await this.close();
    return { done: true, value: undefined };
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async *#follow(): AsyncGenerator<FileEvent> {
    try {
      while (!this.#ending.signal.aborted) {
        const event = this.#answer?.events.shift();
        if (event) {
          this.cursor = event.cursor;
          yield event;
        } else if (!(await this.#ask(WAIT_MS))) await sleep(PAUSE_MS, this.#ending.signal);
      }
    } catch (error) {
      const closedByCaller = this.#ending.signal.aborted;
      void this.close();
      if (!closedByCaller) throw error;
    }
    if (this.#failure) throw this.#failure;
  }

  /** Resolves with whether the answer has events. */
  async #ask(waitMs: number): Promise<boolean> {
    const { events, cursor } = await this.#call(waitMs);
    // Asking with no cursor would begin anew, and lose events in silence.
    if (cursor === "") throw brokenReply("its answer to Watch has no cursor");
    this.#answer = { events: events.map(toFileEvent), cursor };
    if (events.length === 0) this.cursor = cursor;
    return events.length > 0;
  }

  /** Each call is followed by another in time, or the guest would end the watch while the caller is busy with an event. */
  async #call(waitMs: number): Promise<WatchResponse> {
    const { signal } = this.#ending;
    clearTimeout(this.#reminder);
    try {
      return await this.#channel.call(
        WatchService.method.watch,
        { ...this.#request, cursor: this.#answer?.cursor ?? this.cursor, waitMs },
        { signal, holdMs: waitMs + SET_UP_MS, dataBytes: ANSWER_BYTES },
      );
    } finally {
      if (!signal.aborted) this.#remindLater();
    }
  }

  /** Reading uses no event up, so the answer is dropped. The caller's next call meets any failure too. */
  #remindLater(): void {
    clearTimeout(this.#reminder);
    const delayMs = Math.min(Math.max(this.#channel.limit("watchIdleMs") / 3, PAUSE_MS), MAX_REMINDER_MS);
    this.#reminder = setTimeout(() => this.#call(0).catch(() => {}), delayMs);
    // A browser's timer is a number.
    this.#reminder.unref?.();
  }

  async #close(): Promise<void> {
    const channel = this.#channel;
    clearTimeout(this.#reminder);
    for (const stop of this.#stopListening) stop();
    this.#ending.abort(this.#failure ?? new VMError("ABORTED", "the watch was closed"));
    // With no answer yet, only a watch under the new id is this one's: a cursor that the caller gave may be another's.
    const request = this.#answer ? { cursor: this.#answer.cursor } : { id: this.#request.id };
    const retries = new Retries(channel, UNWATCH_MS);
    const unwatched = channel.call(WatchService.method.unwatch, request, { retries }).catch(() => {});
    channel.linger(unwatched);
    await within(UNWATCH_MS, unwatched);
  }
}

function toFileEvent({ type, path, pathBytes, isDirectory, cursor }: FileEventMessage): FileEvent {
  const name = fileEventTypes.name(type);
  // A newer kind of event may have no path.
  const shown = name ? path : path || ".";
  const hasBytes = pathBytes.length > 0;
  // Callers join these paths to folders of their own.
  if (!staysInside(shown) || (hasBytes && !staysInside(decodeText(pathBytes))))
    throw brokenReply("an event's path is not under the watched one");
  if (cursor === "") throw brokenReply("an event has no cursor");
  const bytes = hasBytes && { pathBytes: pathBytes.slice() };
  return { type: name ?? "overflow", path: shown, ...bytes, isDirectory, cursor };
}

function staysInside(path: string): boolean {
  return path === "." || isInside(path);
}
