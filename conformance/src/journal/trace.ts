/**
 * How many lines are kept from the start of a trace, and from its end. The bound protects the runner from an endless
 * stream.
 */
const KEPT_LINES = 5000;

/** The timestamped lines that `--trace` prints for one case. */
export class Trace {
  readonly #began = performance.now();
  readonly #head: string[] = [];
  #tail: string[] = [];
  #count = 0;

  add(line: string): void {
    const lines = this.#count++ < KEPT_LINES ? this.#head : this.#tail;
    lines.push(`${(performance.now() - this.#began).toFixed(1).padStart(8)} ms  ${line}`);
    if (this.#tail.length === 2 * KEPT_LINES) this.#tail = this.#tail.slice(KEPT_LINES);
  }

  lines(): string[] {
    const tail = this.#tail.slice(-KEPT_LINES);
    const missing = this.#count - this.#head.length - tail.length;
    return [...this.#head, ...(missing > 0 ? [`… ${missing} lines are left out`] : []), ...tail];
  }
}
