import { setImmediate } from "node:timers/promises";
import { throwIfAborted } from "../../waiting.ts";

const TURN_MS = 4;

/** Lets a long synchronous loop yield to the event loop now and then: `if (pacer.due) await pacer.pause()`. */
export class Pacer {
  #turnBegan = performance.now();

  constructor(private readonly signal: AbortSignal) {}

  get due(): boolean {
    return performance.now() - this.#turnBegan > TURN_MS;
  }

  async pause(): Promise<void> {
    await setImmediate();
    throwIfAborted(this.signal);
    this.#turnBegan = performance.now();
  }
}
