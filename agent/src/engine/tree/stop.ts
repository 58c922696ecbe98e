import { signalNumber } from "@guestwire/protocol";
import { monotonicMs } from "../../clock.ts";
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

/** How far a stop has got. Another serving process can go on from it. */
export interface StopState {
  /** On the monotonic clock. */
  killAt: number;
  /** SIGTERM has been sent. */
  warned?: boolean;
  signalled?: [pid: number, name: string][];
}

export function stopAfter(graceMs: number): StopState {
  return { killAt: monotonicMs() + graceMs };
}

/** Stops a tree: SIGTERM and SIGCONT, SIGKILL after the grace, and then a bounded wait until it is gone. */
export class Stop {
  readonly #signalled: Map<number, string>;
  readonly #firstMembers: ProcessStat[];
  #killAt: number;
  #warned: boolean;
  #giveUpAt: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** It sends nothing until `begin`, so that the stop can be stored before it has any effect. */
  constructor(
    private readonly tree: Stoppable,
    { killAt, warned = false, signalled }: StopState,
    private readonly done: (report: StopReport) => void,
  ) {
    this.#signalled = new Map(signalled);
    this.#killAt = killAt;
    this.#warned = warned;
    this.#firstMembers = warned ? [] : this.#members();
  }

  get state(): StopState {
    return { killAt: this.#killAt, warned: this.#warned, signalled: [...this.#signalled] };
  }

  begin(): void {
    const members = this.#firstMembers.splice(0);
    if (!this.#warned)
      for (const name of ["SIGTERM", "SIGCONT"] as const) signalTree(this.tree, signalNumber(name), members);
    this.#warned = true;
    this.#schedule(0);
  }

  hasten(graceMs: number): void {
    this.#killAt = Math.min(this.#killAt, monotonicMs() + graceMs);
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
    const now = monotonicMs();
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
    const killed = [...this.#signalled].map(([pid, name]) => ({ pid, name }));
    this.#signalled.clear();
    this.done({
      killed,
      survivors: alive.slice(0, MAX_LISTED).map(({ pid, name }) => ({ pid, name })),
    });
  }
}

export function stopTree(tree: Stoppable, graceMs: number): Promise<StopReport> {
  return new Promise((resolve) => new Stop(tree, stopAfter(graceMs), resolve).begin());
}
