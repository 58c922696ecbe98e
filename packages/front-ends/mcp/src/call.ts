// One call of a tool, and its deadlines.
//
// MCP hosts give up on a call after a fixed time, so every tool must answer before then. At --answer-within the call
// becomes due: the tool stops waiting, and answers with what it has. If it has not answered after a further grace
// period, the call is overdue, and fails.
import { VMError } from "@guestwire/client";
import type { ServerContext } from "@modelcontextprotocol/server";
import { startOf } from "./answer.ts";

/** How long a tool has, once it is due, to collect its answer from the guest. */
const GRACE_MS = 2000;
const PROGRESS_MS = 2000;
const PROGRESS_BYTES = 200;

export class Call {
  /** Fires when the host cancels the call or disconnects, and when the call is overdue. */
  readonly signal: AbortSignal;
  /** Fires when the tool must stop waiting, and answer with what it has so far. */
  readonly due: AbortSignal;
  /** Gives the message of a progress notification. */
  describeProgress: () => string = () => "";
  readonly #begun = performance.now();
  readonly #due = new AbortController();
  readonly #overdue = new AbortController();

  constructor(
    private readonly request: ServerContext["mcpReq"],
    private readonly answerWithinMs: number,
  ) {
    this.signal = AbortSignal.any([request.signal, this.#overdue.signal]);
    this.due = this.#due.signal;
  }

  /** The time until the call is due. */
  get msLeft(): number {
    return Math.max(0, Math.ceil(this.#begun + this.answerWithinMs - performance.now()));
  }

  /** Awaits the tool's work, sending progress notifications meanwhile. Throws if the call becomes overdue. */
  async supervise<T>(work: Promise<T>): Promise<T> {
    const timers = [
      setTimeout(() => this.#due.abort(), this.answerWithinMs),
      setTimeout(() => this.#overdue.abort(), this.answerWithinMs + GRACE_MS),
      setInterval(() => this.#sendProgress(), Math.min(PROGRESS_MS, this.answerWithinMs / 4)),
    ];
    try {
      const finished = await unlessAborted(this.#overdue.signal, work);
      if (finished) return finished.value;
      throw new VMError(
        "TIMED_OUT",
        `the guest did not answer in ${this.answerWithinMs / 1000} s: see env_list. A change may have been made, so look before you repeat one`,
      );
    } finally {
      for (const timer of timers) clearTimeout(timer);
    }
  }

  #sendProgress(): void {
    const progressToken = this.request._meta?.progressToken;
    if (progressToken === undefined || this.signal.aborted) return;
    // Progress is the elapsed seconds, because MCP requires it to grow with every notification, even if there is no
    // output.
    const progress = (performance.now() - this.#begun) / 1000;
    const params = { progressToken, progress, message: startOf(this.describeProgress(), PROGRESS_BYTES) || "waiting" };
    // This fails only if the host has disconnected, which cancels the call anyway.
    this.request.notify({ method: "notifications/progress", params }).catch(() => {});
  }
}

/** Resolves with the work's value, or with undefined as soon as the signal fires. The work is not stopped. */
export function unlessAborted<T>(signal: AbortSignal, work: Promise<T>): Promise<{ value: T } | undefined> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => resolve(undefined);
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp, { once: true });
    work.then((value) => resolve({ value }), reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}
