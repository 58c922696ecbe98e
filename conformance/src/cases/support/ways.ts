// Runs a program through each call that can start one. A backend often has a separate code path for each of these
// calls, and may follow a rule in only some of them.
import type { Execution } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { attach, follow, OWNER, type Reader, type Start, start, starting, withLongAbandonTime } from "./reader.ts";

export interface Outcome {
  /** The final record. */
  record: Execution;
  stdout: Buffer;
  stderr: Buffer;
}

/** One of the calls that start a program. */
export interface Way {
  name: "Exec" | "Spawn" | "Stream" | "Attach";
  /** Runs a program to its end, under a new id unless `fields` has one. It rejects if the start is refused. */
  run(fields: Start): Promise<Outcome>;
}

/** Exec, and as many of Spawn, Stream and Attach as the backend declares and the run's wire can carry. */
export function waysToStart(t: Context): Way[] {
  return [{ name: "Exec", run: (fields) => execute(t, fields) }, ...streamedWays(t)];
}

/** The ways whose request is a SpawnRequest. A backend that declares only `oneshot` has none. */
export function streamedWays(t: Context): Way[] {
  if (!t.has("exec")) return [];
  const ways: Way[] = [
    {
      name: "Spawn",
      async run(fields) {
        const request = withLongAbandonTime(t, { id: t.id(), ownerKey: OWNER, ...fields });
        const { record } = await t.process.spawn(request);
        return outcomeOf(await follow(t, t.id(record?.id), { ownerKey: request.ownerKey }));
      },
    },
    { name: "Stream", run: async (fields) => outcomeOf(await start(t, fields)) },
  ];
  if (t.has("attach") && t.wire.http === "2") {
    const open = (fields: Start) => attach(t, { case: "open", value: starting(t, fields) });
    ways.push({ name: "Attach", run: async (fields) => outcomeOf((await open(fields)).reader) });
  }
  return ways;
}

export type ExecFields = Exclude<Parameters<Context["process"]["exec"]>[0], { $typeName: string }>;

/** Runs a program by Exec, under a new id unless `fields` has one. */
export async function execute(t: Context, fields: ExecFields): Promise<Outcome> {
  const { record, stdout, stderr } = await t.process.exec({ id: t.id(), ...fields });
  if (!record) return t.fail("the answer of Exec", "a record", "none");
  t.id(record.id);
  return { record, stdout: Buffer.from(stdout), stderr: Buffer.from(stderr) };
}

async function outcomeOf(reader: Reader): Promise<Outcome> {
  return { record: await reader.finish(), stdout: reader.stdout, stderr: reader.stderr };
}
