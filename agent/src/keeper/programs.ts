// Programs and orphans are the keeper's children, so what `wait` and `kill` would do goes through it.
import { type Ending, toWaitStatus } from "@guestwire/linux";
import { CHANGE, ENDING_FIELD, MAX_MESSAGE_WORDS, REQUEST } from "./gen/protocol.ts";
import type { Link } from "./link.ts";

export interface ProgramEnding extends Ending {
  /** On the monotonic clock. */
  atMs: number;
  /** If the keeper had no orphan just then, the program has left nothing behind. */
  hasOrphans: boolean;
}

export class Programs {
  /** Counts what `signal` was asked, by any serving process. With it the next one learns whether a signal went out. */
  signalRequests = 0;
  /** That count when the last serving process died, and the answer to its last request. */
  inheritedSignals = { requests: 0, lastWasSent: false };
  /** While this is above 0, an ending may belong to a program that is not watched yet. The takeover counts as one. */
  #startsUnderWay = 1;
  readonly #endings = new Map<number, ProgramEnding>();
  readonly #watchers = new Map<number, () => void>();
  #onOrphansReaped: (pids: number[]) => void = () => {};

  constructor(private readonly link: Link) {}

  inheritSignals(requests: number, lastWasSent: boolean): void {
    this.signalRequests = requests;
    this.inheritedSignals = { requests, lastWasSent };
  }

  /** A child is about to be made. Call `endStart` once it is watched, or there is none. */
  beginStart(): void {
    this.#startsUnderWay++;
  }

  /**
   * Endings that nobody watches are of no use: an earlier serving process had stored them, or they are those of children
   * that a program made with CLONE_PARENT.
   */
  endStart(): void {
    if (--this.#startsUnderWay > 0) return;
    for (const pid of this.#endings.keys()) if (!this.#watchers.has(pid)) this.forget(pid);
  }

  /**
   * Calls `onEnded` once `endingOf` has the program's ending, and never before this returns. An ending from before
   * `startedAfter` is that of an earlier process with this pid.
   */
  watch(pid: number, startedAfter: number, onEnded: () => void): void {
    if ((this.#endings.get(pid)?.atMs ?? Infinity) < startedAfter) this.forget(pid);
    this.#watchers.set(pid, onEnded);
    if (this.#endings.has(pid)) this.#tellWatcher(pid);
  }

  /** The ending that has been reported so far. */
  endingOf(pid: number): ProgramEnding | undefined {
    return this.#endings.get(pid);
  }

  /** If the program has ended by now, `endingOf` has its ending after this. */
  collect(pid: number): void {
    if (!this.#endings.has(pid)) this.link.ask(REQUEST.sync, [pid]);
  }

  /** The ending has been stored, so the next serving process will not need it. */
  forget(pid: number): void {
    this.#watchers.delete(pid);
    if (this.#endings.delete(pid)) this.link.change(CHANGE.forget, pid);
  }

  /** For a child whose ending is of no interest. */
  ignore(pid: number): void {
    this.watch(pid, 0, () => this.forget(pid));
  }

  /** False if the program has been reaped, after which its pid and its group's number may be a stranger's. */
  signal(pid: number, scope: "process" | "group", signal: number): boolean {
    this.signalRequests++;
    return this.link.ask(REQUEST.signal, [scope === "group" ? -pid : pid, signal])[0] === 1;
  }

  /** Whether any orphan lives, or waits to be reaped. */
  hasOrphans(): boolean {
    return this.orphansAmong([0]).length > 0;
  }

  /** An orphan keeps its pid until `onReaped` has been told of it. */
  orphansAmong(pids: readonly number[]): number[] {
    const orphans: number[] = [];
    for (let at = 0; at < pids.length; at += MAX_MESSAGE_WORDS / 2)
      orphans.push(...this.link.ask(REQUEST.findOrphans, pids.slice(at, at + MAX_MESSAGE_WORDS / 2)));
    return orphans;
  }

  whenOrphansAreReaped(onReaped: (pids: number[]) => void): void {
    this.#onOrphansReaped = onReaped;
  }

  noteEnded(words: Float64Array): void {
    const field = (name: keyof typeof ENDING_FIELD): number => words[ENDING_FIELD[name]] ?? 0;
    const pid = field("pid");
    const ending = {
      status: toWaitStatus(field("code"), field("status")),
      userCpuMs: field("userMs"),
      systemCpuMs: field("systemMs"),
      atMs: field("atMs"),
      hasOrphans: field("hasOrphans") === 1,
    };
    this.#endings.set(pid, ending);
    if (this.#startsUnderWay === 0 && !this.#watchers.has(pid)) this.forget(pid);
    else this.#tellWatcher(pid);
  }

  noteOrphanEnded(): void {
    // Not on the next tick: orphans that end without pause would starve everything else.
    setImmediate(() => {
      const pids = this.link.ask(REQUEST.reapOrphans);
      if (pids.length > 0) this.#onOrphansReaped(pids);
    });
  }

  #tellWatcher(pid: number): void {
    if (this.#watchers.has(pid)) process.nextTick(() => this.#watchers.get(pid)?.());
  }
}
