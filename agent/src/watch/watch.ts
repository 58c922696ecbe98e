// The life cycle of one watch: it is set up, logs the changes under its path, and ends.
//
// A watch that can no longer see every change simply ends, whatever the cause. A reader's next call creates a new watch
// and gets an OVERFLOW event, or fails with the reason why no watch can be created.
import { setTimeout as sleep } from "node:timers/promises";
import { IN, type Inotify } from "@guestwire/linux";
import type { Call } from "../call.ts";
import { messageOf } from "../fault.ts";
import { toText } from "../files/byte-strings.ts";
import type { PathAccess } from "../files/path-access.ts";
import { log } from "../log.ts";
import { freshHex } from "../os/fresh-random.ts";
import { ASSURED_LOG_BYTES, EventLog } from "./event-log.ts";
import { type Scope, Tracker } from "./tracker.ts";
import { WatchedFiles } from "./watched-files.ts";

/** The memory for one read of inotify's events, and for the listings in progress. */
const WORKING_BYTES = 256 * 1024;
/** How long to pause after the first event of a burst, so that the rest are handled and answered together. */
const GATHER_MS = 5;
/** If a read returns this many events, more are probably waiting, so the pause is skipped. */
const BACKLOG_EVENTS = 100;
/**
 * How often the watched path is reopened. Polling is needed because no event reports that the path exists again, that a
 * folder above it was renamed, or that a symbolic link on the way has changed.
 */
const CHECK_MS = 250;

export interface WatchPlan extends Scope {
  access: PathAccess;
  /** A key that is equal for two requests only if they ask for the same events. */
  subject: string;
  instanceId: string;
  /** False for a watch that is being recreated, whose path may be missing at the moment. */
  mustExist: boolean;
  idleMs: number;
}

export class Watch {
  readonly logName = freshHex(12);
  readonly events: EventLog;
  /** Resolves once the watch is in place, or has ended. Rejects if it cannot be made. */
  readonly started: Promise<void>;
  /** Resolves once it has ended, and its descriptors and memory are free. */
  readonly released: Promise<void>;
  ended = false;
  /** True if a caller ended the watch with Unwatch, so that the calls that were waiting must not recreate it. */
  unwatched = false;
  #parts: { inotify: Inotify; tracker: Tracker } | undefined;
  #calls = 0;
  #expiry: NodeJS.Timeout | undefined;
  #wakeLoop = (): void => {};
  readonly #readers = new Set<() => void>();

  constructor(readonly plan: WatchPlan) {
    const { budget } = plan.access;
    const fixedBytes = WORKING_BYTES + ASSURED_LOG_BYTES + plan.excludes.bytes;
    budget.admit(fixedBytes, "this watch");
    budget.add(fixedBytes);
    this.events = new EventLog(budget);
    this.started = this.#start();
    this.released = this.started
      .then(
        () => this.#follow(),
        // A failure is ignored here, because the calls that wait for `started` report it.
        () => {},
      )
      .catch((error) => log("warn", "watch-failed", { path: toText(plan.access.path), error: messageOf(error) }))
      .then(() => this.#release(fixedBytes));
  }

  get isDirectory(): boolean {
    return this.#parts?.tracker.rootState === "directory";
  }

  end(): void {
    this.ended = true;
    clearTimeout(this.#expiry);
    this.#parts?.tracker.stop();
    this.#wakeLoop();
    this.#wakeReaders();
  }

  /** Runs `work`, during which the watch does not expire. */
  async inUse<T>(work: () => Promise<T>): Promise<T> {
    this.#calls++;
    clearTimeout(this.#expiry);
    try {
      return await work();
    } finally {
      if (--this.#calls === 0 && !this.ended) this.#expiry = setTimeout(() => this.end(), this.plan.idleMs).unref();
    }
  }

  /** Resolves when there is a new event, the watch has ended, the time is up or the caller has left. */
  waitForEvents(waitMs: number, call: Call): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.#readers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, waitMs);
      this.#readers.add(wake);
      call.onClose(wake);
    });
  }

  async #start(): Promise<void> {
    const { access, mustExist } = this.plan;
    const files = await WatchedFiles.create(access);
    const tracker = new Tracker(files, this.plan, (event) => this.events.append(event));
    this.#parts = { inotify: files.inotify, tracker };
    if (this.ended) return;
    await tracker.start();
    const { rootState } = tracker;
    if (rootState === "denied" || (rootState === "gone" && mustExist)) throw access.fault(files.rootFailure);
  }

  async #follow(): Promise<void> {
    while (this.#parts && !this.ended) {
      const { inotify, tracker } = this.#parts;
      const events = inotify.read();
      if (events.some(({ mask }) => mask & IN.Q_OVERFLOW)) return;
      const before = this.events.end;
      await tracker.update(events);
      if (this.events.end > before) this.#wakeReaders();
      if (events.length >= BACKLOG_EVENTS || this.ended) continue;
      if (await this.#waitForKernel(inotify)) await sleep(GATHER_MS);
    }
  }

  async #release(fixedBytes: number): Promise<void> {
    this.end();
    this.#parts?.tracker.release();
    this.events.clear();
    this.plan.access.budget.add(-fixedBytes);
    await this.#parts?.inotify.close();
  }

  /** Resolves with whether the kernel has events. */
  #waitForKernel(inotify: Inotify): Promise<boolean> {
    return new Promise((resolve) => {
      const wake = (readable: boolean): void => {
        clearTimeout(timer);
        inotify.whenReadable(undefined);
        this.#wakeLoop = () => {};
        resolve(readable);
      };
      const timer = setTimeout(wake, CHECK_MS, false);
      this.#wakeLoop = () => wake(false);
      inotify.whenReadable(() => wake(true));
    });
  }

  #wakeReaders(): void {
    for (const wake of this.#readers) wake();
  }
}
