// Decides when an execution's output ends, if the program has exited and its children still hold the output open.
//
// A daemon must not be waited for. But in `exec > >(add-timestamps); make`, a child is still processing what the
// program wrote, and that child's output belongs to the command. Such a child is called a filter. It is told from a
// daemon by its input, which is a pipe that it reads in the foreground. The tree is checked for filters four times a
// second, and they are waited for as long as they make progress.

import type { Tree } from "../tree/tree.ts";
import { type Filter, findFilters } from "./filters.ts";

const CHECK_EVERY_MS = 250;
/** The earliest check. A filter that was forked just before the program's exit needs this long to set up its input. */
const EARLIEST_CHECK_MS = 50;
/**
 * Time in which a slow reader blocks the filters does not count against them. If their input is still open, that holds
 * only for this much output, because a daemon could feed them for ever.
 */
const MAX_OPEN_BYTES = 16 * 1024 * 1024;

/** How long a filter may go without reading input, and how long without any sign of work, by the state of its input. */
const WAIT_LIMITS = {
  /** The filter has not yet read everything that the program wrote. */
  unread: { withoutProgressMs: 30_000, idleMs: Infinity },
  /** The filter has reached end of file, and may be working through its own buffer. */
  ended: { withoutProgressMs: 30_000, idleMs: 3000 },
  /** The pipe is empty, but another child can still write to it, so the filter may never end. */
  open: { withoutProgressMs: 2000, idleMs: 0 },
};

export interface FilterWaitHost {
  tree: Tree;
  /** The program's process group. */
  group: number;
  hasTerminal: boolean;
  /** What /proc shows for the execution's own stdin pipe, if it has one. */
  ownInput: string | undefined;
  outputBytes(): number;
  /** The log is full because its reader is slow, so the children cannot write. */
  hasBackpressure(): boolean;
  /** A filter is at work, so the command is not over. */
  onFilter(): void;
  /**
   * The wait is over. `leftRunning` says that a filter, or a child that may be one, is still running. `unreadInput`
   * says that a filter has not read everything that the program wrote.
   */
  onDone(outcome: { leftRunning: boolean; unreadInput: boolean }): void;
}

export class FilterWait {
  #timer: NodeJS.Timeout | undefined;
  /**
   * The smallest count of unread bytes seen so far in each filter's pipe. Using the minimum hides what other children
   * write to the pipe. Undefined until the first check.
   */
  #leastUnread: Map<string, number> | undefined;
  #checking = false;
  readonly #exitedAt = performance.now();
  readonly #bytesAtExit: number;
  #outputBytes: number;
  #progressAt = performance.now();
  #workAt = performance.now();

  constructor(private readonly host: FilterWaitHost) {
    this.#bytesAtExit = host.outputBytes();
    this.#outputBytes = this.#bytesAtExit;
    this.#timer = setTimeout(() => void this.#check(), CHECK_EVERY_MS);
  }

  /** It is not yet known whether the program has left a filter. */
  get beforeFirstCheck(): boolean {
    return this.#timer !== undefined && this.#leastUnread === undefined;
  }

  /** Brings the first check forward, because a stop is waiting for its result. */
  checkSoon(): void {
    if (this.#checking || !this.beforeFirstCheck) return;
    clearTimeout(this.#timer);
    const leftMs = Math.max(Math.ceil(this.#exitedAt + EARLIEST_CHECK_MS - performance.now()), 0);
    this.#timer = setTimeout(() => void this.#check(), leftMs);
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  async #check(): Promise<void> {
    const { host } = this;
    this.#checking = true;
    const found = (await findFilters(host.tree.members())).filter(({ pipe }) => pipe !== host.ownInput);
    this.#checking = false;
    if (!this.#timer) return;
    const hadFilters = (this.#leastUnread?.size ?? 0) > 0;
    const filters = this.#trackProgress(found);
    const now = performance.now();
    const outputBytes = host.outputBytes();
    if (outputBytes > this.#outputBytes || filters.some(({ busy }) => busy)) this.#workAt = now;
    const mayBeEndless =
      filters.every(({ hasWriter }) => hasWriter) && outputBytes - this.#bytesAtExit > MAX_OPEN_BYTES;
    if (host.hasBackpressure() && !mayBeEndless) this.#progressAt = this.#workAt = now;
    this.#outputBytes = outputBytes;

    const worthWaiting = filters.some(({ unreadBytes, hasWriter }) => {
      const { withoutProgressMs, idleMs } = WAIT_LIMITS[unreadBytes > 0 ? "unread" : hasWriter ? "open" : "ended"];
      return now - this.#progressAt < withoutProgressMs && now - this.#workAt <= idleMs;
    });
    // A filter that is exiting closes its input first, and may still have to flush its output. So when the last filter
    // seems to be gone, the wait lasts for one more check. Usually the end of the output comes before that check.
    const mayBeExiting = hadFilters && filters.length === 0;
    if (worthWaiting || mayBeExiting) {
      this.#timer = setTimeout(() => void this.#check(), CHECK_EVERY_MS);
      host.onFilter();
    } else {
      // A child that looks like a background job may still be a filter, as after `trap '' INT QUIT`. So any child that
      // has unread input is reported as a filter that was left running.
      const hasUnread = ({ unreadBytes }: Filter): boolean => unreadBytes > 0;
      host.onDone({ leftRunning: filters.length > 0 || found.some(hasUnread), unreadInput: filters.some(hasUnread) });
    }
  }

  /**
   * Picks the filters that are in the foreground. These are in the program's process group, or in another group that
   * has a pipe whose writer may be gone, since `timeout` and `su` run a script in a group of its own. On a terminal,
   * every other group is a background job of an interactive shell.
   */
  #inForeground(found: Filter[]): Filter[] {
    const candidates = found.filter(({ background }) => !background);
    const mayLackWriter = ({ hasWriter, named, unreadBytes }: Filter): boolean =>
      !hasWriter || (named && unreadBytes > 0);
    const leftBehind = this.host.hasTerminal ? [] : candidates.filter(mayLackWriter);
    const groups = new Set([this.host.group, ...leftBehind.map(({ group }) => group)]);
    return candidates.filter(({ group }) => groups.has(group));
  }

  /**
   * Returns the filters that are still there, and notes whether they have made progress. Only the pipes of the first
   * check count, because a child that keeps creating new ones could go on for ever.
   */
  #trackProgress(found: Filter[]): Filter[] {
    const before = this.#leastUnread ?? new Map(this.#inForeground(found).map(({ pipe }) => [pipe, Infinity]));
    const filters = found
      .filter(({ pipe }) => before.has(pipe))
      .map((filter) => ({ ...filter, unreadBytes: Math.min(filter.unreadBytes, before.get(filter.pipe) as number) }));
    const after = new Map(filters.map(({ pipe, unreadBytes }) => [pipe, unreadBytes]));
    if ([...before].some(([pipe, unreadBytes]) => after.get(pipe) !== unreadBytes))
      this.#progressAt = performance.now();
    this.#leastUnread = after;
    return filters;
  }
}
