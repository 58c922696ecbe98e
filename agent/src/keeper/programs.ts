// Waits for programs and signals them, by way of the keeper.
//
// Programs are started with CLONE_PARENT, so they are the keeper's children and survive the serving process. The keeper
// reaps each one, and keeps its ending (the wait status and resource usage) until it is told that the ending has been
// saved. The keeper is also a subreaper, so it adopts any descendant whose parent has died. Such a process is called an
// orphan, and is reaped only when the serving process asks.
import { type Ending, toWaitStatus } from "@guestwire/linux";
import { CHANGE, ENDING_FIELD, MAX_MESSAGE_WORDS, REQUEST } from "./gen/protocol.ts";
import type { Link } from "./link.ts";

export interface ProgramEnding extends Ending {
  /** On the monotonic clock. */
  atMs: number;
  /**
   * Whether the keeper had any orphan when the program ended. If it had none, the program has left no process behind.
   */
  hasOrphans: boolean;
}

export class Programs {
  /**
   * How many signal requests the keeper has been sent, by all serving processes together. A caller saves this count
   * before it signals. After a crash, comparing that with the keeper's own count shows whether the signal went out.
   */
  signalRequests = 0;
  /** The keeper's count of signal requests when this process took over, and its answer to the last of them. */
  inheritedSignals = { requests: 0, lastWasSent: false };
  /**
   * While this is above 0, an ending may belong to a program that is not watched yet, and must be kept. The takeover
   * counts as a start, which is why it begins at 1.
   */
  #startsUnderWay = 1;
  readonly #endings = new Map<number, ProgramEnding>();
  readonly #watchers = new Map<number, () => void>();
  #onOrphansReaped: (pids: number[]) => void = () => {};

  constructor(private readonly link: Link) {}

  inheritSignals(requests: number, lastWasSent: boolean): void {
    this.signalRequests = requests;
    this.inheritedSignals = { requests, lastWasSent };
  }

  /** Call this when a child is being created. Call `endStart` once the child is watched, or is known not to exist. */
  beginStart(): void {
    this.#startsUnderWay++;
  }

  /**
   * When the last start has ended, this discards the endings that nobody watches. Either an earlier serving process had
   * saved them, or they belong to children that a program created with CLONE_PARENT.
   */
  endStart(): void {
    if (--this.#startsUnderWay > 0) return;
    for (const pid of this.#endings.keys()) if (!this.#watchers.has(pid)) this.forget(pid);
  }

  /**
   * Calls `onEnded` once `endingOf` has the program's ending, and never synchronously. An ending from before
   * `startedAfter` belongs to an earlier process with the same pid, and is discarded.
   */
  watch(pid: number, startedAfter: number, onEnded: () => void): void {
    if ((this.#endings.get(pid)?.atMs ?? Infinity) < startedAfter) this.forget(pid);
    this.#watchers.set(pid, onEnded);
    if (this.#endings.has(pid)) this.#tellWatcher(pid);
  }

  /** The program's ending, if the keeper has reported it. */
  endingOf(pid: number): ProgramEnding | undefined {
    return this.#endings.get(pid);
  }

  /** Asks the keeper whether the program has ended. If it has, `endingOf` has the ending when this returns. */
  collect(pid: number): void {
    if (!this.#endings.has(pid)) this.link.ask(REQUEST.sync, [pid]);
  }

  /**
   * Lets the keeper discard the ending. Call this once it has been saved, so that the next serving process will not
   * need it.
   */
  forget(pid: number): void {
    this.#watchers.delete(pid);
    if (this.#endings.delete(pid)) this.link.change(CHANGE.forget, pid);
  }

  /** Discards a child's ending whenever it comes. */
  ignore(pid: number): void {
    this.watch(pid, 0, () => this.forget(pid));
  }

  /** Sends nothing and returns false if the program has been reaped, because its pid may since have been reused. */
  signal(pid: number, scope: "process" | "group", signal: number): boolean {
    this.signalRequests++;
    return this.link.ask(REQUEST.signal, [scope === "group" ? -pid : pid, signal])[0] === 1;
  }

  /** Whether any orphan lives, or waits to be reaped. */
  hasOrphans(): boolean {
    return this.orphansAmong([0]).length > 0;
  }

  /**
   * Returns those of `pids` that are orphans. An orphan's pid cannot be reused before `onReaped` has been told of it.
   */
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
    // With `nextTick`, a steady stream of dying orphans would starve the event loop.
    setImmediate(() => {
      const pids = this.link.ask(REQUEST.reapOrphans);
      if (pids.length > 0) this.#onOrphansReaped(pids);
    });
  }

  #tellWatcher(pid: number): void {
    if (this.#watchers.has(pid)) process.nextTick(() => this.#watchers.get(pid)?.());
  }
}
