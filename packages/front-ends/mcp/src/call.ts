// One call of a tool, and its clock. Hosts give up on a call after a fixed time, so every tool answers before that.
import { VMError } from "@guestwire/client";
import type { ServerContext } from "@modelcontextprotocol/server";
import { startOf } from "./answer.ts";

/** How long a tool has, once it is due, to collect its answer from the guest. */
const GRACE_MS = 2000;
const PROGRESS_MS = 2000;
const PROGRESS_BYTES = 200;

export class Call {
  /** Fires when the host cancels the call or leaves, and when the call has failed for lack of an answer from the guest. */
  readonly signal: AbortSignal;
  /** Fires when it is time to stop waiting, and to answer with what there is. */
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

  /** Until the call is due. */
  get msLeft(): number {
    return Math.max(0, Math.ceil(this.#begun + this.answerWithinMs - performance.now()));
  }

  /** Sends progress while the tool works, and fails the call if the tool is still at it after the grace. */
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
    // Seconds, since the value must grow with every notification, even while the command is silent.
    const progress = (performance.now() - this.#begun) / 1000;
    const params = { progressToken, progress, message: startOf(this.describeProgress(), PROGRESS_BYTES) || "waiting" };
    // It fails only if the host has left, which cancels the call.
    this.request.notify({ method: "notifications/progress", params }).catch(() => {});
  }
}

/** Waits for the work, or gives undefined as soon as the signal has fired. The work goes on. */
export function unlessAborted<T>(signal: AbortSignal, work: Promise<T>): Promise<{ value: T } | undefined> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => resolve(undefined);
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp, { once: true });
    work.then((value) => resolve({ value }), reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}
