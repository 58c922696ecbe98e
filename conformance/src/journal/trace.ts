/** From each end of a trace. A case that streams without end must not exhaust the runner. */
const KEPT_LINES = 5000;

/** Lines with the time at which each was added. */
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
