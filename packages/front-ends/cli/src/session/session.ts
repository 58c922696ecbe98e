import { setTimeout } from "node:timers/promises";
import type { ExecutionHandle, ExecutionRecord } from "@guestwire/client";
import type { Sink } from "./output.ts";

/** Someone who wants to leave is not kept waiting for a connection that may be dead. */
const DETACH_WAIT_MS = 5000;

/** The final record, or an exit code if the CLI left before the end. */
export type Outcome = ExecutionRecord | number;

/** The time for which the CLI is joined to one execution. It ends with the output, or when it is left or fails. */
export class Session {
  /** What to tell the user after a detach, once the terminal is as it was. */
  farewell: string | undefined;
  readonly #early: Promise<number>;
  #leave: (code: number | Promise<number>) => void = () => {};
  #left = false;

  constructor(readonly handle: ExecutionHandle) {
    this.#early = new Promise((resolve) => {
      this.#leave = resolve;
    });
    this.#early.catch(() => {});
  }

  run(sink: Sink): Promise<Outcome> {
    return Promise.race([this.#early, this.#pump(sink)]);
  }

  /** Ends with `error` once `clearingUp` has settled, whatever that does to the execution meanwhile. */
  fail(error: unknown, clearingUp: Promise<unknown> = Promise.resolve()): void {
    const report = (): Promise<never> => Promise.reject(error);
    const cleared = clearingUp.catch(() => {});
    this.#end(() => cleared.then(report));
  }

  /** Leaves the execution running, with no owner, once `input` has reached it. */
  detach(code: number, farewell?: string, input = Promise.resolve()): void {
    this.#end(async () => {
      const late = setTimeout(DETACH_WAIT_MS, "late");
      if ((await Promise.race([input.then(() => this.handle.detach()), late])) === "late") {
        throw new Error(`the agent does not answer: it stops ${this.handle.id} unless someone takes it over soon`);
      }
      this.farewell = farewell;
      return code;
    });
  }

  #end(outcome: () => Promise<number>): void {
    if (this.#left) return;
    this.#left = true;
    this.#leave(outcome());
  }

  async #pump(sink: Sink): Promise<Outcome> {
    for await (const event of this.handle.events()) {
      if (this.#left) break;
      await sink(event);
    }
    return this.#left ? this.#early : this.handle.result;
  }
}
