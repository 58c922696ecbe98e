import { createHash } from "node:crypto";

/**
 * A deterministic source of random choices. They depend only on a seed and a job's number, so one job can be replayed
 * alone.
 */
export class Dice {
  #throws = 0;

  constructor(
    private readonly seed: number,
    private readonly job: number,
  ) {}

  bytes(outputLength: number): Buffer {
    return createHash("shake128", { outputLength })
      .update(`${this.seed}/${this.job}/${this.#throws++}`)
      .digest();
  }

  between(min: number, max: number): number {
    return min + (this.bytes(4).readUInt32BE() % (max - min + 1));
  }

  /** A size up to `max` whose order of magnitude is uniformly distributed, so most sizes are small. */
  size(max: number): number {
    return this.between(0, max >> this.between(0, Math.floor(Math.log2(max))));
  }

  oneIn(count: number): boolean {
    return this.between(1, count) === 1;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }

  weighted<T extends { weight: number }>(choices: readonly T[]): T {
    return this.pick(choices.flatMap((choice) => Array<T>(choice.weight).fill(choice)));
  }
}
