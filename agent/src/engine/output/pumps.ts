import type { Budget } from "../../memory/budget.ts";
import { canAffordDrain, type Pump } from "./pump.ts";

/** How often to ask again for memory that the budget did not have. */
const MEMORY_RETRY_MS = 25;

/** Controls all the pumps of one program's output as a group. */
export class Pumps {
  #all: Pump[] = [];
  /** The steps, in order, that wait until there is memory to drain the pipes. */
  readonly #afterDraining: (() => void)[] = [];
  #memoryRetry: NodeJS.Timeout | undefined;

  constructor(
    private readonly budget: Budget,
    /** Called after each retry for memory. */
    private readonly onRetried: () => void,
  ) {}

  get open(): Pump[] {
    return this.#all.filter((pump) => pump.open);
  }

  get anyOpen(): boolean {
    // Closed pumps are dropped, because thousands of finished runs are kept in memory.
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

  /**
   * Drains the pipes, and then calls `step`. That happens synchronously, unless the budget is too far past its limit.
   */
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
