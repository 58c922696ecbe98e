// `files.watch`, built on long polling: each Watch call continues from the cursor of the previous answer. Events are
// fetched only when the caller asks for one, so the client buffers at most one answer. The guest buffers the rest, and
// reports `overflow` if a slow caller made it drop some.
import {
  type FileEvent as FileEventMessage,
  fileEventTypes,
  type WatchResponse,
  WatchService,
} from "@guestwire/protocol";
import type { GuestPath } from "../api/files.ts";
import type { FileEvent, Watch, WatchOptions } from "../api/watch.ts";
import { isInside, type PathFields, pathFields } from "../convert/files.ts";
import { decodeText } from "../convert/text.ts";
import { aborted, brokenReply, VMError } from "../error.ts";
import { EMPTY_POLL_PAUSE_MS, LONGEST_HOLD_MS } from "../long-poll.ts";
import { randomId } from "../random-id.ts";
import { onAbort, sleep, throwIfAborted, within } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";

/** Extra time for each call, since any call may have to set up the watch, which lists every folder of the tree. */
const SET_UP_MS = 120_000;
/** How long `close` tries to reach the guest. If it cannot, the idle watch expires there by itself. */
const UNWATCH_MS = 2000;
/** The longest interval between keep-alive calls, whatever idle limit the guest reports. */
const MAX_KEEP_ALIVE_MS = 60_000;
const ANSWER_BYTES = 2 * 1024 * 1024;

/** Resolves once the watch is in place. It closes when `closing` fires. */
export async function watchFiles(
  channel: Channel,
  path: GuestPath,
  { recursive, exclude = [], cursor = "", user, signal }: WatchOptions,
  closing: AbortSignal,
): Promise<Watch> {
  throwIfAborted(signal);
  const request = { ...pathFields(path, user), id: randomId(), recursive, excludes: [exclude].flat() };
  const watch = new FileWatch(channel, request, cursor, signal, closing);
  await watch.open();
  return watch;
}

class FileWatch implements Watch {
  cursor: string;
  readonly #channel: Channel;
  readonly #request: PathFields & { id: string };
  readonly #ending = new AbortController();
  readonly #stopListening: (() => void)[];
  readonly #events = this.#follow();
  /** The events of the last answer that have not been yielded yet, and that answer's cursor. */
  #answer: { events: FileEvent[]; cursor: string } | undefined;
  /** What the iteration throws, if the caller's signal has ended it. */
  #failure: VMError | undefined;
  #closed: Promise<void> | undefined;
  #keepAlive: ReturnType<typeof setTimeout> | undefined;

  constructor(
    channel: Channel,
    request: PathFields & { id: string },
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
        } else if (!(await this.#ask(LONGEST_HOLD_MS))) await sleep(EMPTY_POLL_PAUSE_MS, this.#ending.signal);
      }
    } catch (error) {
      const closedByCaller = this.#ending.signal.aborted;
      void this.close();
      if (!closedByCaller) throw error;
    }
    if (this.#failure) throw this.#failure;
  }

  /** Fetches the next events. Resolves with whether there were any. */
  async #ask(waitMs: number): Promise<boolean> {
    const { events, cursor } = await this.#call(waitMs);
    // A call with no cursor would start a new watch, and silently lose the events in between.
    if (cursor === "") throw brokenReply("its answer to Watch has no cursor");
    this.#answer = { events: events.map(toFileEvent), cursor };
    if (events.length === 0) this.cursor = cursor;
    return events.length > 0;
  }

  /** Makes one Watch call and schedules a keep-alive, so that the watch does not expire while the caller is busy. */
  async #call(waitMs: number): Promise<WatchResponse> {
    const { signal } = this.#ending;
    clearTimeout(this.#keepAlive);
    try {
      return await this.#channel.call(
        WatchService.method.watch,
        { ...this.#request, cursor: this.#answer?.cursor ?? this.cursor, waitMs },
        { signal, holdMs: waitMs + SET_UP_MS, dataBytes: ANSWER_BYTES },
      );
    } finally {
      if (!signal.aborted) this.#scheduleKeepAlive();
    }
  }

  /**
   * A keep-alive's answer is discarded, which is safe because reading does not consume events. Its errors are ignored
   * too, since the caller's next call will get the same error.
   */
  #scheduleKeepAlive(): void {
    clearTimeout(this.#keepAlive);
    const delayMs = Math.min(Math.max(this.#channel.limit("watchIdleMs") / 3, EMPTY_POLL_PAUSE_MS), MAX_KEEP_ALIVE_MS);
    this.#keepAlive = setTimeout(() => this.#call(0).catch(() => {}), delayMs);
    // In a browser, a timer is a number and has no `unref`.
    this.#keepAlive.unref?.();
  }

  async #close(): Promise<void> {
    const channel = this.#channel;
    clearTimeout(this.#keepAlive);
    for (const stop of this.#stopListening) stop();
    this.#ending.abort(this.#failure ?? new VMError("ABORTED", "the watch was closed"));
    // Before the first answer, remove the watch by our own id. The caller's cursor may belong to someone else's watch.
    const request = this.#answer ? { cursor: this.#answer.cursor } : { id: this.#request.id };
    const retries = new Retries(channel, UNWATCH_MS);
    const unwatched = channel.call(WatchService.method.unwatch, request, { retries }).catch(() => {});
    channel.linger(unwatched);
    await within(UNWATCH_MS, unwatched);
  }
}

function toFileEvent({ type, path, pathBytes, isDirectory, cursor }: FileEventMessage): FileEvent {
  const name = fileEventTypes.name(type);
  // A type of event from a newer backend is reported as `overflow`, and may have no path.
  const shown = name ? path : path || ".";
  const hasBytes = pathBytes.length > 0;
  // Callers may join these paths to folders on the host, so a path must not escape the watched folder.
  if (!staysInside(shown) || (hasBytes && !staysInside(decodeText(pathBytes))))
    throw brokenReply("an event's path is not under the watched one");
  if (cursor === "") throw brokenReply("an event has no cursor");
  const bytes = hasBytes && { pathBytes: pathBytes.slice() };
  return { type: name ?? "overflow", path: shown, ...bytes, isDirectory, cursor };
}

function staysInside(path: string): boolean {
  return path === "." || isInside(path);
}
