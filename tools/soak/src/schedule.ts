// Decides when one kind of disturbance strikes during a round. Time is measured in finished executions, so that a slow
// machine sees about as many disturbances as a fast one.
import type { Dice } from "@guestwire/testing/dice";

export interface Plan {
  /** The average count of executions from the end of one strike to the next. */
  interval: number;
  /** The least such count. After a strike every open call is sent again, and must get through before the next one. */
  minInterval: number;
  /** Resolves when the disturbance is over, as when a killed process has been replaced. It must not reject. */
  strike(): Promise<void>;
}

export class Schedule {
  #nextAt: number;
  #underWay: Promise<void> | undefined;

  /** `progress` gives the count of executions so far. */
  constructor(
    private readonly plan: Plan,
    private readonly dice: Dice,
    private readonly progress: () => number,
  ) {
    this.#nextAt = progress() + dice.between(1, plan.interval);
  }

  /** To be called whenever a job has ended. */
  strikeIfDue(): void {
    if (this.#underWay || this.progress() < this.#nextAt) return;
    const { interval, minInterval, strike } = this.plan;
    this.#underWay = strike().then(() => {
      this.#underWay = undefined;
      this.#nextAt = this.progress() + Math.max(minInterval, this.dice.between(1, 2 * interval));
    });
  }

  /** Resolves when no strike is under way. */
  async idle(): Promise<void> {
    await this.#underWay;
  }
}
