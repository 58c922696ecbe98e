import { setTimeout } from "node:timers/promises";
import type { ExecutionHandle, ExecutionRecord } from "@guestwire/client";
import type { Sink } from "./output.ts";

/** How long a detach may take. The limit keeps a dead connection from holding a user who wants to leave. */
const DETACH_WAIT_MS = 5000;

/** The final record, or an exit code if the CLI left before the end. */
export type Outcome = ExecutionRecord | number;

/**
 * The CLI's attachment to one execution. `run` copies the execution's output until it ends, unless `detach` or `fail`
 * ends the attachment early. Only the first call of either has an effect.
 */
export class Attachment {
  /** The message to print after a detach, once the local terminal has been restored. */
  detachMessage: string | undefined;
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

  /** Makes `run` reject with `error` once `cleanup` has settled, even if the execution ends in the meantime. */
  fail(error: unknown, cleanup: Promise<unknown> = Promise.resolve()): void {
    const report = (): Promise<never> => Promise.reject(error);
    const cleared = cleanup.catch(() => {});
    this.#end(() => cleared.then(report));
  }

  /**
   * Waits for `input` to be delivered, gives up ownership, and makes `run` resolve with `code`. The execution runs on.
   */
  detach(code: number, detachMessage?: string, input = Promise.resolve()): void {
    this.#end(async () => {
      const late = setTimeout(DETACH_WAIT_MS, "late");
      if ((await Promise.race([input.then(() => this.handle.detach()), late])) === "late") {
        throw new Error(`the agent does not answer: it stops ${this.handle.id} unless someone takes it over soon`);
      }
      this.detachMessage = detachMessage;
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
