import { signalNumber } from "@guestwire/protocol";
import { monotonicMs } from "../../clock.ts";
import { keeper } from "../../keeper/keeper.ts";
import { type ProcessStat, signalProcess } from "../../os/proc.ts";
import type { ProcessName } from "../record.ts";
import { signalTree } from "./signal.ts";
import type { Stoppable } from "./tree.ts";

/**
 * How long to wait after SIGKILL. A process that is still alive by then is stuck in the kernel, or may not be signalled
 * by the agent.
 */
const KILL_WAIT_MS = 5000;
const POLL_MS = 50;
/** The most processes that a record lists as killed, and as survivors. */
export const MAX_LISTED = 1024;

export interface StopReport {
  killed: ProcessName[];
  survivors: ProcessName[];
}

/** How far a stop has got. It is saved in the shared memory, so that another serving process can continue from it. */
export interface StopState {
  /** On the monotonic clock. */
  killAt: number;
  termSentTo?: "group" | "all";
  /**
   * The keeper's count of signal requests, saved before SIGTERM is sent. The next request is the SIGTERM for the
   * program's group, so a higher count after a takeover shows that it went out.
   */
  requestsBefore?: number;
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
  #termSentTo: StopState["termSentTo"];
  #giveUpAt: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** Nothing is sent until `begin`, so that the stop can be saved before it has any effect. */
  constructor(
    private readonly tree: Stoppable,
    { killAt, termSentTo, requestsBefore = Infinity, signalled }: StopState,
    private readonly done: (report: StopReport) => void,
  ) {
    this.#signalled = new Map(signalled);
    this.#killAt = killAt;
    this.#termSentTo =
      termSentTo ?? (keeper().programs.inheritedSignals.requests > requestsBefore ? "group" : undefined);
    this.#firstMembers = termSentTo === "all" ? [] : this.#members();
  }

  get state(): StopState {
    const requestsBefore = this.#termSentTo ? undefined : keeper().programs.signalRequests;
    return { killAt: this.#killAt, termSentTo: this.#termSentTo, requestsBefore, signalled: [...this.#signalled] };
  }

  begin(): void {
    const members = this.#firstMembers.splice(0);
    const { tree } = this;
    const term = signalNumber("SIGTERM");
    // No process may get SIGTERM twice after a takeover, because many programs take a second one as an order to quit at
    // once.
    if (this.#termSentTo === undefined) signalTree(tree, term, members);
    else for (const member of members) if (member.group !== tree.leader) signalProcess(member, term);
    if (this.#termSentTo !== "all") signalTree(tree, signalNumber("SIGCONT"), members);
    this.#termSentTo = "all";
    this.#schedule(0);
  }

  hasten(graceMs: number): void {
    this.#killAt = Math.min(this.#killAt, monotonicMs() + graceMs);
    this.check();
  }

  /** Polls again at once, because something in the tree has changed. */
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
