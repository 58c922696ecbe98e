import type { AgentStats } from "@guestwire/protocol";
import { BackendError } from "../../backend/backend.ts";
import { fromRpcError } from "../../backend/errors.ts";
import type { Case, Context } from "../../case.ts";
import { killCommand } from "../../run/kill-command.ts";
import { shell } from "../../run/scratch.ts";

/** A backend may pause before it replaces a serving process that has died several times in a row. */
const RETURN_MS = 20_000;

/** How much older than its `uptime_ms` a serving process may be, since it may count from the end of its own start. */
const AGE_SLACK_MS = 3000;
/** Linux counts a process's start in hundredths of a second. */
const TICK_MS = 10;

/** Blocks a script until the process whose pid is $1 is gone, so that it goes on while nothing serves. */
export const UNTIL_THE_DEATH = 'while [ -e "/proc/$1" ]; do sleep 0.01; done';

/** Such a case kills the serving process, which cuts every caller's connection. */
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

/** A backend in another pid namespace than its commands may report a pid that is a stranger's. Its age tells them apart. */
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

/** Field 22 of a line of /proc/PID/stat, whose second field may hold spaces. */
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

/** Excuses a call that lost its connection. A gateway reports the loss of its own as UNAVAILABLE. */
function unlessAnswered(thrown: unknown): undefined {
  const error = fromRpcError(thrown);
  if (error instanceof BackendError && (error.code === undefined || error.code === "UNAVAILABLE")) return undefined;
  throw thrown;
}
