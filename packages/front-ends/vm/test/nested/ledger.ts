// A restore undoes all that a command did inside the guest. So each command also "signs": it writes a line to the
// console, whose log is outside the guest.
import type { InnerGuest } from "./inner-guest.ts";

/**
 * Shell text that sets `stamp` to the nanoseconds of CPU time that its shell has used. This identifies a run better
 * than random bytes, which a clone could repeat.
 */
export const STAMP = "read stamp rest </proc/self/schedstat";

/**
 * Returns a command that writes its stamp to the console, to the file `name` and to stdout. The message has priority 2,
 * so the kernel prints it on the console before the write returns.
 */
export function signing(name: string): { command: string; args: string[] } {
  const script = `${STAMP}; echo "<2>signed $0 $stamp." >/dev/kmsg; echo $stamp >>$0; echo $stamp`;
  return { command: "sh", args: ["-c", script, name] };
}

/**
 * Reads the console. The function that it returns lists the stamps of all runs of a command, including runs that a
 * restore has undone.
 */
export async function readLedger(guest: InnerGuest): Promise<(name: string) => string[]> {
  const entries = [...(await guest.console()).matchAll(/signed (\S+) (\d+)\./g)];
  return (name) => entries.filter((entry) => entry[1] === name).map((entry) => entry[2] as string);
}
