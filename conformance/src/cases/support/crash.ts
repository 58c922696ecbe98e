import type { AgentStats } from "@guestwire/protocol";
import { BackendError } from "../../backend/backend.ts";
import { fromRpcError } from "../../backend/errors.ts";
import type { Context } from "../../case.ts";
import { killCommand } from "../../run/kill-command.ts";

/** A backend may pause before it replaces a serving process that has died several times in a row. */
const RETURN_MS = 20_000;

/** Blocks a script until the process whose pid is $1 is gone, so that it goes on while nothing serves. */
export const UNTIL_THE_DEATH = 'while [ -e "/proc/$1" ]; do sleep 0.01; done';

/** Kills the serving process with a command, and resolves once another one answers. */
export async function crash(t: Context, signal: "KILL" | "TERM" = "KILL"): Promise<void> {
  const { pid } = await servingProcess(t);
  const { instanceId } = await t.system.info({});
  const request = { ...killCommand(pid, signal), id: t.id(), instanceId, cwd: "/", user: t.has("user") ? "0" : "" };
  const { stderr } = await repeated(t, () => t.process.exec(request));
  if (/not permitted/i.test(Buffer.from(stderr).toString())) t.unsupported("a command may not signal the backend");
  await t.until("another serving process", async () => (await servingProcess(t)).pid !== pid, RETURN_MS);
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
