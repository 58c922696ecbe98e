// A restore takes back all that a command did inside the guest. So each command also signs the console, which is outside.
import type { InnerGuest } from "./inner-guest.ts";

/** Shell text that sets `stamp` to the nanoseconds that its shell has run for. Unlike random bytes, a clone cannot repeat it. */
export const STAMP = "read stamp rest </proc/self/schedstat";

/**
 * A command that signs the console and the file `name`, and prints its stamp.
 * The kernel has printed a message of this priority by the time that the write returns.
 */
export function signing(name: string): { command: string; args: string[] } {
  const script = `${STAMP}; echo "<2>signed $0 $stamp." >/dev/kmsg; echo $stamp >>$0; echo $stamp`;
  return { command: "sh", args: ["-c", script, name] };
}

/** Reads the console, and gives a function that lists the stamps of all runs of a command, in every history of the guest. */
export async function readLedger(guest: InnerGuest): Promise<(name: string) => string[]> {
  const entries = [...(await guest.console()).matchAll(/signed (\S+) (\d+)\./g)];
  return (name) => entries.filter((entry) => entry[1] === name).map((entry) => entry[2] as string);
}
