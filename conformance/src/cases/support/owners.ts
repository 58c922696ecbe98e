import type { Context } from "../../case.ts";
import { type Caller, write } from "./input.ts";
import type { Start } from "./reader.ts";

/** The key of a caller other than OWNER. */
export const NEXT = "second-owner";

/** A program whose output shows whose input it got. */
export function cat(t: Context): Start {
  return { ...t.sh("exec cat"), openStdin: true };
}

/** Checks that `caller` may not write, acknowledge up to `cursor`, or detach. */
export async function refusedAll(t: Context, who: string, caller: Caller, cursor = 0n): Promise<void> {
  await t.rejects(`a write by ${who}`, write(t, caller, { data: "intruder", eof: true }), "ALREADY_ATTACHED");
  await t.rejects(`an end of input by ${who}`, write(t, caller, { eof: true }), "ALREADY_ATTACHED");
  await t.rejects(`an Ack by ${who}`, t.process.ack({ ...caller, cursor }), "ALREADY_ATTACHED");
  if (!t.has("detach")) return;
  await t.rejects(`a detach by ${who}`, t.process.ack({ ...caller, cursor, detach: true }), "ALREADY_ATTACHED");
}
