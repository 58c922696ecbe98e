import { signalNumber } from "@guestwire/protocol";
import type { ProcessName } from "../record.ts";
import type { ProcessStat } from "./proc.ts";
import { signalTree } from "./signal.ts";
import type { Stoppable } from "./tree.ts";

/** How long SIGKILL gets. What lives on is stuck in the kernel, or may not be signalled. */
const KILL_WAIT_MS = 5000;
const POLL_MS = 50;
export const MAX_LISTED = 1024;

export interface StopReport {
  killed: ProcessName[];
  survivors: ProcessName[];
}

/** Stops a tree: SIGTERM and SIGCONT, SIGKILL after the grace, and then a bounded wait until it is gone. */
export class Stop {
  readonly #signalled = new Map<number, string>();
  #killAt: number;
  #giveUpAt: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly tree: Stoppable,
    graceMs: number,
    private readonly done: (report: StopReport) => void,
  ) {
    this.#killAt = performance.now() + graceMs;
    const members = this.#members();
    signalTree(tree, signalNumber("SIGTERM"), members);
    signalTree(tree, signalNumber("SIGCONT"), members);
    this.#schedule(0);
  }

  hasten(graceMs: number): void {
    this.#killAt = Math.min(this.#killAt, performance.now() + graceMs);
    this.check();
  }

  /** Looks again soon: something in the tree has changed. */
  check(): void {
    if (this.#timer) this.#schedule(0);
  }

  #schedule(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#poll(), ms);
  }

  #poll(): void {
    const now = performance.now();
    if (!this.tree.populated) {
      this.#finish([]);
    } else if (now < this.#killAt) {
      this.#schedule(Math.min(POLL_MS, this.#killAt - now));
    } else if (now >= (this.#giveUpAt ?? Infinity)) {
      this.#finish(this.tree.members());
    } else {
      this.#giveUpAt ??= now + KILL_WAIT_MS;
      const members = this.#members();
      this.tree.killAll?.();
      signalTree(this.tree, signalNumber("SIGKILL"), members);
      this.#schedule(POLL_MS);
    }
  }

  #members(): ProcessStat[] {
    const members = this.tree.members();
    for (const { pid, name } of members) if (this.#signalled.size < MAX_LISTED) this.#signalled.set(pid, name);
    return members;
  }

  #finish(alive: ProcessStat[]): void {
    this.#timer = undefined;
    for (const { pid } of alive) this.#signalled.delete(pid);
    this.done({
      killed: [...this.#signalled].map(([pid, name]) => ({ pid, name })),
      survivors: alive.slice(0, MAX_LISTED).map(({ pid, name }) => ({ pid, name })),
    });
  }
}

export function stopTree(tree: Stoppable, graceMs: number): Promise<StopReport> {
  return new Promise((resolve) => new Stop(tree, graceMs, resolve));
}
