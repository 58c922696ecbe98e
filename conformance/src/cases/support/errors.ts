import type { Context } from "../../case.ts";

/** Checks that a call fails with INVALID_ARGUMENT, and that the error names a field that matches `field`. */
export async function refused(t: Context, what: string, call: Promise<unknown>, field: RegExp): Promise<void> {
  const error = await t.rejects(what, call, "INVALID_ARGUMENT");
  t.match(`${what}: the field at fault`, error.facts.field ?? "", field);
}
