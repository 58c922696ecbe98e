/** Everything that must happen in a run. A run in which one of these never happened fails, since it proved too little. */
export const DISTURBANCES = [
  "cut connections",
  "kills of the serving process",
  "kills of the gateway",
  "kills under budget pressure",
  "stored logs read after a kill",
  "file writes",
  "file appends",
  "file edits",
  "file moves",
  "file removals",
  "file batches",
  "session lines",
  "starts refused",
  "logs or records evicted",
] as const;

/** Outcomes that the manual allows after a disturbance, and that a run need not see. */
export const SIDE_EFFECTS = [
  "other calls refused",
  "results too large for the budget",
  "session changes not kept",
  "file answers evicted",
  "file changes given up as too late",
  "file changes in doubt after a kill",
  "one-shots lost with the gateway",
] as const;

export type Event = (typeof DISTURBANCES)[number] | (typeof SIDE_EFFECTS)[number];

/** Counts by name. */
export class Tally<Name extends string = Event> {
  readonly #counts = new Map<Name, number>();

  add(name: Name, count = 1): void {
    this.#counts.set(name, this.get(name) + count);
  }

  get(name: Name): number {
    return this.#counts.get(name) ?? 0;
  }

  /** A problem for each of `names` that was never counted. */
  findMissing(names: readonly Name[]): string[] {
    return names.filter((name) => this.get(name) === 0).map((name) => `this run had no ${JSON.stringify(name)}`);
  }
}
