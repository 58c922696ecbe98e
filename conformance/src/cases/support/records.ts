import { type Execution, isActive, Status, StopCause, statuses } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { show } from "../../run/assertions.ts";
import { lookUntil } from "./looking.ts";
import { OWNER, type Start, withLongAbandonTime } from "./reader.ts";

/** Starts a program by Spawn, owned by OWNER and unread. Returns the fields by which the owner's calls name it. */
export async function spawnOwned(t: Context, fields: Start): Promise<{ id: string; ownerKey: string }> {
  const owner = { id: t.id(), ownerKey: OWNER };
  await t.process.spawn(withLongAbandonTime(t, { ...fields, ...owner }));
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
  return lookUntil(t, what, () => recordOf(t, id), wanted, describeRecord);
}

/** The fields of a record that change while it runs. */
function describeRecord(record: Execution): string {
  const { outputBytes, acknowledged, attached, ownerEpoch, hasSurvivors, input } = record;
  const ending = { status: Status[record.status], cause: StopCause[record.cause], exit: record.exit?.kind };
  return `the record ${show({ ...ending, outputBytes, acknowledged, attached, ownerEpoch, hasSurvivors, input })}`;
}

export function finalRecord(t: Context, id: string): Promise<Execution> {
  return recordWhen(t, "a final status", id, (record) => isFinal(record.status));
}

export function isFinal(status: Status): boolean {
  const name = statuses.name(status);
  return name !== undefined && !isActive(name);
}

/** The pattern, for `t.like`, of a record's `exit` after an exit with this code. */
export function code(value: number): object {
  return { kind: { case: "code", value } };
}

/** The pattern, for `t.like`, of a record's `exit` after death by this signal. */
export function signal(number: number): object {
  return { kind: { case: "signal", value: { number } } };
}
