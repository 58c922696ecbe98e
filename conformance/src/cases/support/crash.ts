// Helpers for the cases that kill the backend's serving process, and check what survives when another replaces it.
import type { AgentStats } from "@guestwire/protocol";
import { BackendError } from "../../backend/backend.ts";
import { fromRpcError } from "../../backend/errors.ts";
import type { Case, Context } from "../../case.ts";
import { killCommand } from "../../run/kill-command.ts";
import { shell } from "../../run/scratch.ts";

/** A backend may pause before it replaces a serving process that has died several times in a row. */
const RETURN_MS = 20_000;

/** How much older a serving process may be than its `uptime_ms`, which it may count from the end of its start-up. */
const AGE_SLACK_MS = 3000;
/** /proc/PID/stat gives a process's start time in hundredths of a second. */
const TICK_MS = 10;

/** Blocks a script until the process $1 is gone, so that the rest of the script runs while nothing is serving. */
export const UNTIL_PROCESS_ENDS = 'while [ -e "/proc/$1" ]; do sleep 0.01; done';

/** Builds a case that kills the serving process. It is exclusive, because that cuts every caller's connection. */
export function outliveCase(name: string, rules: string[], run: Case["run"], needs: Case["needs"] = []): Case {
  return { name: `outlive/${name}`, rules, needs: ["outlive", ...needs], exclusive: true, timeoutMs: 60_000, run };
}

/** Kills the serving process with a command, and resolves once another one answers. */
export async function crash(t: Context, signal: "KILL" | "TERM" = "KILL"): Promise<void> {
  const asRoot = { cwd: "/", user: t.has("user") ? "0" : "" };
  const pid = await pidToKill(t, asRoot);
  const { instanceId } = await t.system.info({});
  const request = { ...killCommand(pid, signal), ...asRoot, id: t.id(), instanceId };
  await repeated(t, () => t.process.exec(request));
  await t.until("another serving process", async () => (await servingProcess(t)).pid !== pid, RETURN_MS);
}

/**
 * Returns the serving process's pid, after checking that it is safe to kill. If the backend is in another pid namespace
 * than its commands, the pid that it reports may be an unrelated process. So the process's age must match the uptime.
 */
async function pidToKill(t: Context, asRoot: { cwd: string; user: string }): Promise<number> {
  const before = await servingProcess(t);
  const { pid } = before;
  t.between("the pid that Stats reports", pid, 2, Infinity);
  const look = shell('kill -0 "$1" && cat "/proc/$1/stat" "/proc/$$/stat"', String(pid));
  const { record, stdout } = await repeated(t, () => t.process.exec({ ...look, ...asRoot, id: t.id() }));
  const exit = record?.exit?.kind;
  if (exit?.case !== "code" || exit.value !== 0) t.unsupported("a command may not signal the backend");
  const [itsStart = NaN, now = NaN] = Buffer.from(stdout).toString().trim().split("\n").map(startTicks);
  const after = await servingProcess(t);
  const [least, most] = [Number(before.uptimeMs) - AGE_SLACK_MS, Number(after.uptimeMs) + t.patience(AGE_SLACK_MS)];
  t.between(`the age in ms of process ${pid}, against the uptime_ms of Stats`, (now - itsStart) * TICK_MS, least, most);
  return pid;
}

/**
 * A process's start time: field 22 of /proc/PID/stat. Fields are counted from the end of the name, which may hold
 * spaces.
 */
function startTicks(stat: string): number {
  return Number(stat.slice(stat.lastIndexOf(") ") + 2).split(" ")[19]);
}

export async function servingProcess(t: Context): Promise<AgentStats> {
  const { agent } = await repeated(t, () => t.system.stats({}));
  return agent ?? t.fail("the answer of Stats", "the backend's own counts", "none");
}

/** Makes a call again for as long as it loses its connection, as a client would. */
export async function repeated<T extends object>(t: Context, call: () => Promise<T>): Promise<T> {
  return t.until("an answer after a lost connection", () => call().catch(unlessAnswered), RETURN_MS);
}

/**
 * Swallows the error of a lost connection, and rethrows any other. A gateway reports its own lost connection as
 * UNAVAILABLE.
 */
function unlessAnswered(thrown: unknown): undefined {
  const error = fromRpcError(thrown);
  if (error instanceof BackendError && (error.code === undefined || error.code === "UNAVAILABLE")) return undefined;
  throw thrown;
}
