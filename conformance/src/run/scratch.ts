import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import type { Execution } from "@guestwire/protocol";
import type { Session } from "../backend/adapter.ts";
import { type Backend, BackendError, type Command, type Result } from "../backend/backend.ts";
import type { Connection } from "../backend/connection.ts";
import { fromRpcError } from "../backend/errors.ts";
import { isOneshot } from "../profiles/oneshot.ts";
import { fail, show } from "./assertions.ts";
import { inParallel } from "./waiting.ts";

// Any user may write to the inner folder, and only someone who knows its name can find it.
const CREATE = `mkdir -m 711 "\${1%/*}" && mkdir -m 777 "$1"`;

const ROOM_TRIES = 60;
const ROOM_PAUSE_MS = 250;
const DRAIN_MS = 10_000;
const PREFIX = "guestwire-conformance-";

/** Begins a script. On a backend that ignores `cwd`, the script would otherwise work on the user's own files. */
export const ONLY_IN_SCRATCH = `case $PWD in */${PREFIX}*) ;; *) echo wrong cwd >&2; exit 125; esac; `;

// A faulty backend may drop the argument or cut it short, and the sweep would then reach what is not ours.
// `test -ef` is built into the shell, so the sweep starts no process. It compares inodes, so no stranger matches.
const REMOVE = `
case \${1%/*} in */${PREFIX}????????????) ;; *) echo "not a scratch folder: $1" >&2; exit 2 ;; esac
for process in /proc/[0-9]*; do
  for folder in "$1" "$1"/*/; do
    [ ! -L "\${folder%/}" ] && [ "$process/cwd" -ef "$folder" ] && kill -KILL "\${process#/proc/}" 2>/dev/null
  done
done
rm -rf "\${1%/*}" 2>/dev/null || { chmod -R u+rwx "\${1%/*}"; sleep 1; rm -rf "\${1%/*}"; }`;

export function scratchName(parent: string): string {
  const random = (): string => randomBytes(6).toString("hex");
  return `${parent.replace(/\/+$/, "")}/${PREFIX}${random()}/${random()}`;
}

export function shell(script: string, ...args: string[]): Command {
  return { command: "/bin/sh", args: args.length > 0 ? ["-c", script, "sh", ...args] : ["-c", script] };
}

export async function succeed(backend: Backend, what: string, command: Command): Promise<Result> {
  const result = await backend.exec(command);
  const { status, exit, stderr } = result;
  if (status === "exited" && exit && "code" in exit && exit.code === 0) return result;
  return fail(what, "exit code 0", `${show({ status, exit })} and stderr ${show(stderr)}`, result);
}

/** For the runner's own commands, which wait a while for the room that other cases have taken. */
export async function chore(backend: Backend, what: string, command: Command): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      await succeed(backend, what, command);
      return;
    } catch (error) {
      if (!(error instanceof BackendError && error.code === "QUOTA_EXCEEDED") || tries === ROOM_TRIES) throw error;
      await setTimeout(ROOM_PAUSE_MS);
    }
  }
}

export async function createScratch(backend: Backend, dir: string): Promise<void> {
  await chore(backend, "making the scratch folder", shell(CREATE, dir));
}

/** Leaves nothing of a case in the guest: no execution, record, process or file. */
export async function removeScratch(session: Session, dir: string, ids: Iterable<string>): Promise<void> {
  await forget(session, ids);
  await chore(session.backend, "removing the scratch folder", shell(REMOVE, dir));
  await forget(session, session.protocol?.ids ?? []);
}

export async function forget({ protocol }: Session, ids: Iterable<string>): Promise<void> {
  // With Exec alone there is nothing to cancel or release with, and the sweep ends what still runs.
  if (!protocol || isOneshot(protocol.info)) return;
  const { process } = protocol.connection;
  const releases = protocol.info.capabilities.includes("records");
  const released = (id: string): Promise<boolean> =>
    process.release({ id }).then(
      () => true,
      (error: unknown) => {
        const refusal = fromRpcError(error);
        return refusal instanceof BackendError && refusal.rpcStatus === "not_found";
      },
    );
  await inParallel(ids, 8, async (id) => {
    if (releases && (await released(id))) return;
    // A refusal here is for the cases on Cancel to judge, and the sweep reaches the processes in any case.
    const record = (await process.cancel({ id, killGraceMs: 0 }).catch(() => {}))?.record;
    if (releases) await released(id);
    else if (record?.attached) await drain(process, record).catch(() => {});
  });
}

/** Without Release, a backend keeps each record whose output or ending is unread, and those crowd out all others. */
async function drain(process: Connection["process"], { id, outputBytes: cursor }: Execution): Promise<void> {
  const ownerKey = "clean-up";
  const request = { execution: { case: "id", value: id }, ownerKey, takeover: true, cursor } as const;
  for await (const _ of process.stream(request, { timeoutMs: DRAIN_MS }));
  await process.ack({ id, ownerKey, cursor });
}
