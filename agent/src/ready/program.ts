// What both kinds of wait need to know about the program: whether it can still become ready, and what it printed last.
import type { Call } from "../call.ts";
import type { Execution } from "../engine/execution.ts";

const LAST_OUTPUT_BYTES = 4096;
/** After the program has ended, a filter such as tee gets this long to pass on the last of its output. */
const OUTPUT_DRAIN_MS = 100;

/** Whether the program exited by itself with code 0, as a script that starts a daemon does. */
export function hasSucceeded({ record: { exit, cause } }: Execution): boolean {
  return exit?.kind === "exited" && exit.code === 0 && cause === undefined;
}

/** Whether no process is left that could become ready. */
export function hasEnded(execution: Execution): boolean {
  if (hasSucceeded(execution)) return !execution.hasSurvivors;
  return execution.record.exit !== undefined || !execution.active;
}

/** For a program that has ended: waits a moment for the rest of its output and for its final status. */
export async function settle(execution: Execution, call: Call): Promise<void> {
  await execution.until(() => !execution.active, call, OUTPUT_DRAIN_MS);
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
  // The tail may begin in the middle of a UTF-8 character. Skip its continuation bytes.
  while (bytes.length < end && start < 3 && ((bytes[start] ?? 0) & 0xc0) === 0x80) start++;
  return bytes.subarray(start);
}

/**
 * An interruptible sleep for a polling loop. Calling `Execution.until` in a loop would add a listener to the call each
 * time.
 */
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
