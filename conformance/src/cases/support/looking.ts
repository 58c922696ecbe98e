import type { Context } from "../../case.ts";
import { Failure, show } from "../../run/assertions.ts";

/** Repeats `look` until `wanted` accepts what it returns. If that never happens, the failure shows what it last saw. */
export async function lookUntil<T>(
  t: Context,
  what: string,
  look: () => Promise<T>,
  wanted: (seen: T) => unknown,
  describe: (seen: T) => string = show,
): Promise<T> {
  let seen: T;
  const waiting = t.until(what, async () => {
    seen = await look();
    return wanted(seen) ? { seen } : undefined;
  });
  return (await sayingWhatWasSeen(t, what, waiting, () => describe(seen))).seen;
}

/** If the wait for `what` runs out, its failure shows `lastSeen`. Any other error passes unchanged. */
export function sayingWhatWasSeen<T>(t: Context, what: string, wait: Promise<T>, lastSeen: () => string): Promise<T> {
  return wait.catch((error: unknown) => {
    if (error instanceof Failure && error.what === what) t.fail(what, error.wanted, lastSeen());
    throw error;
  });
}
