// Decides when a process is killed during one round. Time is measured in finished executions, so that a slow machine
// sees about as many kills as a fast one.
import type { Dice } from "@guestwire/testing/dice";

export interface KillPlan {
  /** The average count of executions from one kill to the next. */
  interval: number;
  /** The least such count. After a kill every open call is sent again, and must get through before the next kill. */
  minInterval: number;
  /** Resolves once the process has been replaced. It must not reject. */
  kill(): Promise<void>;
}

export class KillSchedule {
  #nextAt: number;
  #underWay: Promise<void> | undefined;

  /** `progress` gives the count of executions so far. */
  constructor(
    private readonly plan: KillPlan,
    private readonly dice: Dice,
    private readonly progress: () => number,
  ) {
    this.#nextAt = progress() + dice.between(1, plan.interval);
  }

  /** To be called whenever a job has ended. */
  killIfDue(): void {
    if (this.#underWay || this.progress() < this.#nextAt) return;
    const { interval, minInterval, kill } = this.plan;
    this.#underWay = kill().then(() => {
      this.#underWay = undefined;
      this.#nextAt = this.progress() + Math.max(minInterval, this.dice.between(1, 2 * interval));
    });
  }

  /** Resolves when no kill is under way. */
  async idle(): Promise<void> {
    await this.#underWay;
  }
}
