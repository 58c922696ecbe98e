import { hasCode, VMError } from "../error.ts";
import { within } from "../waiting.ts";
import type { Input } from "./input.ts";

const STALL_LIMIT_MS = 30_000;

/**
 * The input that is still on its way to detached executions. The application may close the client right after it has
 * started a detached program. If the input then stopped halfway, the program would wait for the rest for ever. So
 * closing waits until this input has been delivered.
 */
export class DetachedInputs {
  readonly #pending = new Map<Input, string>();

  get empty(): boolean {
    return this.#pending.size === 0;
  }

  /** Call it only for an input that the application has ended. */
  add(id: string, input: Input): void {
    const forget = (): boolean => this.#pending.delete(input);
    this.#pending.set(input, id);
    input.end().then(forget, forget);
  }

  /** Waits for as long as the programs go on reading. Rejects if one is left without the end of its input. */
  async deliver(stallLimitMs = STALL_LIMIT_MS): Promise<void> {
    const outcomes = await Promise.allSettled(
      [...this.#pending].map(([input, id]) => deliver(id, input, stallLimitMs)),
    );
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  clear(): void {
    this.#pending.clear();
  }
}

async function deliver(id: string, input: Input, stallLimitMs: number): Promise<void> {
  const over = input.end().then(
    () => true,
    (error) => {
      // As with a pipe, a program need not read all of its input.
      if (hasCode(error, "IO_FAILED")) return true;
      throw error;
    },
  );
  for (let before = -1; before < input.position; ) {
    before = input.position;
    if (await within(stallLimitMs, over)) return;
  }
  const message =
    `${id} took no input for ${stallLimitMs} ms, and runs on with only the first ${input.position} bytes of it: ` +
    "cancel it, and give such a program its input in a file";
  throw new VMError("TIMED_OUT", message, { executionId: id, started: "yes" });
}
