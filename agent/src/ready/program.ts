// The program that a wait is about: whether it may still become ready, and what it printed last.
import type { Call } from "../call.ts";
import type { Execution } from "../engine/execution.ts";

const LAST_OUTPUT_BYTES = 4096;
/** After a failure, a filter such as tee gets this long to pass on the program's last words. */
const LAST_WORDS_MS = 100;

/** It ended by itself with code 0, as does a script that starts a daemon. */
export function hasSucceeded({ record: { exit, cause } }: Execution): boolean {
  return exit?.kind === "exited" && exit.code === 0 && cause === undefined;
}

/** Nothing is left that could become ready. */
export function hasEnded(execution: Execution): boolean {
  if (hasSucceeded(execution)) return !execution.hasSurvivors;
  return execution.record.exit !== undefined || !execution.active;
}

/** For a program that has ended: waits a moment for the rest of its output and for its final status. */
export async function settle(execution: Execution, call: Call): Promise<void> {
  await execution.until(() => !execution.active, call, LAST_WORDS_MS);
}

export function lastOutput(execution: Execution): Buffer {
  const end = execution.logEnd;
  let views: Buffer[] = [];
  for (let cursor = Math.max(end - LAST_OUTPUT_BYTES, 0); cursor < end; ) {
    const piece = execution.peek(cursor, end, LAST_OUTPUT_BYTES);
    if (piece.kind === "output") views.push(...piece.views);
    else views = [];
    cursor = piece.cursor;
  }
  const bytes = Buffer.concat(views);
  let start = 0;
  // A cut may have fallen inside a character.
  while (bytes.length < end && start < 3 && ((bytes[start] ?? 0) & 0xc0) === 0x80) start++;
  return bytes.subarray(start);
}

/** For a loop that waits again and again. Each `Execution.until` would leave a listener on the call. */
export class Sleeper {
  #check: (() => void) | undefined;

  constructor(
    execution: Execution,
    private readonly call: Call,
  ) {
    const unwatch = execution.watch(() => this.#check?.());
    call.onClose(() => {
      unwatch();
      this.#check?.();
    });
  }

  /** Resolves after `ms`, or sooner if the call closes or a change of the execution makes `condition` hold. */
  sleep(ms: number, condition: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#check = undefined;
        clearTimeout(timer);
        resolve();
      };
      const timer = setTimeout(wake, Math.max(Math.ceil(ms), 1));
      this.#check = () => {
        if (this.call.closed || condition()) wake();
      };
      this.#check();
    });
  }
}
