// Kills the agent's serving process now and then, with a command, so that it works in a guest too.
import { setTimeout } from "node:timers/promises";
import type { VM } from "@guestwire/client";
import { killCommand } from "@guestwire/conformance";
import { Dice } from "@guestwire/testing/dice";

/** A run has up to about this many kills. */
const KILLS = 100;
const RETURN_MS = 300_000;

export class Killer {
  kills = 0;
  readonly #dice: Dice;
  readonly #jobsBetween: number;
  #done = 0;
  #nextAt: number;
  #striking: Promise<void> | undefined;

  /** The kills come while the count of finished jobs is between `from` and `until`. */
  constructor(
    private readonly vm: VM,
    seed: number,
    private readonly span: { from: number; until: number },
    private readonly onProblem: (problem: string) => void,
  ) {
    this.#dice = new Dice(seed, -1);
    this.#jobsBetween = Math.ceil((span.until - span.from) / KILLS);
    this.#nextAt = span.from + 1;
  }

  /** To be called whenever a job has finished. */
  jobsDone(done: number, concurrency: number): void {
    this.#done = done;
    if (this.#striking || done < this.#nextAt || done > this.span.until) return;
    this.#striking = this.#strike(this.#dice.oneIn(4) ? "TERM" : "KILL")
      .catch((error) => this.onProblem(`killing the serving process after ${this.kills} restarts: ${error}`))
      .finally(() => {
        this.#striking = undefined;
        // After a kill every call is sent again. Were the next to come sooner, the last of them might never arrive.
        this.#nextAt = this.#done + concurrency + this.#dice.between(1, 2 * this.#jobsBetween);
      });
  }

  /** Resolves when no kill is under way. */
  async idle(): Promise<void> {
    await this.#striking;
  }

  async #strike(name: "KILL" | "TERM"): Promise<void> {
    const signal = AbortSignal.timeout(RETURN_MS);
    const { pid } = (await this.vm.stats({ signal })).agent;
    await this.vm.exec({ ...killCommand(pid, name), signal });
    while ((await this.vm.stats({ signal })).agent.pid === pid) await setTimeout(20, undefined, { signal });
    this.kills++;
  }
}
