import { Status } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import type { Outcome } from "./ways.ts";

/**
 * Runs a program that ends before a short deadline, and returns once that deadline has passed. On a busy machine the
 * program may be too late, and is then run again with a longer one.
 */
export async function outlastDeadline(t: Context, run: (timeoutMs: number) => Promise<Outcome>): Promise<Outcome> {
  let status = Status.UNSPECIFIED;
  for (const ms of [600, 2400, 8000]) {
    const timeoutMs = ms + t.patience(ms / 10);
    const outcome = await run(timeoutMs);
    status = outcome.record.status;
    if (status === Status.TIMED_OUT) continue;
    await t.sleep(timeoutMs + 100);
    return outcome;
  }
  return t.fail("a program that ends at once", "an end before its deadline", `${Status[status]}, three times`);
}
