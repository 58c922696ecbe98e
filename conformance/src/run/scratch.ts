// Creates and removes the scratch folder of a case, and ends whatever the case left running.
//
// A scratch folder has two levels with random names: PARENT/guestwire-conformance-RANDOM/RANDOM. All of this is done
// with shell commands that the backend under test runs. That backend may be faulty, so the scripts check their own
// arguments and working directory before they kill or remove anything.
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

// Cases run programs as several users, so anyone may write to the inner folder. The outer folder cannot be listed, so
// only someone who knows the inner name can reach it.
const CREATE = `mkdir -m 711 "\${1%/*}" && mkdir -m 777 "$1"`;

const ROOM_TRIES = 60;
const ROOM_PAUSE_MS = 250;
const DRAIN_MS = 10_000;
const PREFIX = "guestwire-conformance-";

/**
 * A guard to put before a script. Without it, a backend that ignores `cwd` would run the script on its user's own
 * files.
 */
export const SCRATCH_GUARD = `case $PWD in */${PREFIX}*) ;; *) echo wrong cwd >&2; exit 125; esac; `;

// Kills every process whose working directory is the scratch folder $1 or a folder directly in it, then removes the
// folder. The first line guards against a backend that drops or truncates the argument. `test -ef` is a shell builtin,
// so the loop starts no process, and it compares inodes, so no unrelated process matches.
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

/** Runs a command, and fails unless it exits with 0. */
export async function succeed(backend: Backend, what: string, command: Command): Promise<Result> {
  const result = await backend.exec(command);
  const { status, exit, stderr } = result;
  if (status === "exited" && exit && "code" in exit && exit.code === 0) return result;
  return fail(what, "exit code 0", `${show({ status, exit })} and stderr ${show(stderr)}`, result);
}

/** Runs one of the runner's own commands. It retries for a while if other cases have filled the backend. */
export async function runHousekeeping(backend: Backend, what: string, command: Command): Promise<void> {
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
  await runHousekeeping(backend, "making the scratch folder", shell(CREATE, dir));
}

/** Leaves nothing of a case in the guest: no execution, record, process or file. */
export async function removeScratch(session: Session, dir: string, ids: Iterable<string>): Promise<void> {
  await releaseExecutions(session, ids);
  await runHousekeeping(session.backend, "removing the scratch folder", shell(REMOVE, dir));
  await releaseExecutions(session, session.protocol?.ids ?? []);
}

/** Cancels the executions `ids` if they still run, and makes the backend drop their records. */
export async function releaseExecutions({ protocol }: Session, ids: Iterable<string>): Promise<void> {
  // A backend with only Exec has no Cancel or Release. The REMOVE script kills whatever still runs there.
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
    // An error is ignored here: other cases test Cancel, and the REMOVE script kills the processes anyway.
    const record = (await process.cancel({ id, killGraceMs: 0 }).catch(() => {}))?.record;
    if (releases) await released(id);
    else if (record?.attached) await drain(process, record).catch(() => {});
  });
}

/**
 * Takes over an execution, reads its ending and acknowledges all its output. A backend without Release keeps a record
 * until that has happened, and such records would otherwise fill its table.
 */
async function drain(process: Connection["process"], { id, outputBytes: cursor }: Execution): Promise<void> {
  const ownerKey = "clean-up";
  const request = { execution: { case: "id", value: id }, ownerKey, takeover: true, cursor } as const;
  for await (const _ of process.stream(request, { timeoutMs: DRAIN_MS }));
  await process.ack({ id, ownerKey, cursor });
}
