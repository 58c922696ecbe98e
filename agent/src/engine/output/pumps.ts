import type { Budget } from "../../memory/budget.ts";
import { canAffordDrain, type Pump } from "./pump.ts";

/** How often to ask again for memory that the budget did not have. */
const MEMORY_RETRY_MS = 25;

/** The pumps of one program's output, taken together. */
export class Pumps {
  #all: Pump[] = [];
  /** The steps that wait, in order, for the memory to take in what the pipes hold. */
  readonly #afterDraining: (() => void)[] = [];
  #memoryRetry: NodeJS.Timeout | undefined;

  constructor(
    private readonly budget: Budget,
    /** Called after each new try for memory. */
    private readonly onRetried: () => void,
  ) {}

  get open(): Pump[] {
    return this.#all.filter((pump) => pump.open);
  }

  get anyOpen(): boolean {
    // Thousands of finished runs are kept, so each lets go of what it can.
    if (this.#all.length > 0 && !this.#all.some((pump) => pump.open)) this.#all = [];
    return this.#all.length > 0;
  }

  get anyPaused(): boolean {
    return this.#all.some((pump) => pump.paused);
  }

  use(pumps: Pump[]): void {
    this.#all = pumps;
  }

  resume(): void {
    for (const pump of this.#all) pump.resume();
  }

  drain(): void {
    for (const pump of this.#all) pump.drain();
  }

  close(): void {
    for (const pump of this.#all) pump.close();
  }

  /** Takes in what the pipes hold, and then goes on with `step`: at once, unless the budget is overdrawn. */
  drainThen(step: () => void): void {
    this.#afterDraining.push(step);
    if (this.#afterDraining.length === 1) this.#drainForSteps();
  }

  retryForMemory(): void {
    this.#memoryRetry ??= setTimeout(() => {
      this.#memoryRetry = undefined;
      this.resume();
      this.#drainForSteps();
      this.onRetried();
    }, MEMORY_RETRY_MS);
  }

  #drainForSteps(): void {
    while (this.#afterDraining.length > 0) {
      if (!canAffordDrain(this.#all, this.budget)) {
        this.retryForMemory();
        return;
      }
      this.drain();
      this.#afterDraining.shift()?.();
    }
  }
}
