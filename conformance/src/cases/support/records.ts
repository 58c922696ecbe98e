import { type Execution, isActive, type Status, statuses } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { OWNER, type Start } from "./reader.ts";

/** Starts a program by Spawn, owned by OWNER and unread. Returns the fields by which the owner's calls name it. */
export async function spawnOwned(t: Context, fields: Start): Promise<{ id: string; ownerKey: string }> {
  const owner = { id: t.id(), ownerKey: OWNER };
  await t.process.spawn({ ...fields, ...owner });
  return owner;
}

/** Starts a program with no owner, and returns its id. */
export async function spawnDetached(t: Context, fields: Start): Promise<string> {
  const id = t.id();
  await t.process.spawn({ ...fields, id });
  return id;
}

export async function recordOf(t: Context, id: string): Promise<Execution> {
  const { record } = await t.process.get({ id });
  return record ?? t.fail("the answer of Get", "a record", "none");
}

/** Polls with Get, which every backend has, until the record is as wanted. */
export function recordWhen(
  t: Context,
  what: string,
  id: string,
  wanted: (record: Execution) => unknown,
): Promise<Execution> {
  return t.until(what, async () => {
    const record = await recordOf(t, id);
    return wanted(record) ? record : undefined;
  });
}

export function finalRecord(t: Context, id: string): Promise<Execution> {
  return recordWhen(t, "a final status", id, (record) => isFinal(record.status));
}

export function isFinal(status: Status): boolean {
  const name = statuses.name(status);
  return name !== undefined && !isActive(name);
}

/** What a record's `exit` is like for an exit code. */
export function code(value: number): object {
  return { kind: { case: "code", value } };
}

/** What a record's `exit` is like for death by a signal. */
export function signal(number: number): object {
  return { kind: { case: "signal", value: { number } } };
}
