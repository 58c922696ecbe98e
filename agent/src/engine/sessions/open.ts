import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { errnoOf, Fault, invalid, quote } from "../../fault.ts";
import { checkDirectory, checkId } from "../../field-checks.ts";
import { freshUuid } from "../../os/fresh-random.ts";
import { DEFAULT_PATH } from "../../os/search-path.ts";
import { accountOf } from "../../users/look-up.ts";
import type { Engine } from "../engine.ts";
import { checkEnvironment } from "../start/validate.ts";
import type { OpenSession } from "./sessions.ts";
import { asBytes, DIRECTORY } from "./state.ts";

/** The supported shells: those whose format for printing their variables, options and aliases the agent can parse. */
const SHELLS = ["bash", "sh", "dash", "ash"];

/** session.proto says what each field means. */
export interface SessionRequest {
  name: string;
  generatedName: boolean;
  user: string;
  shell: string;
  cwd: string;
  env: Record<string, string>;
  noLogin: boolean;
}

export async function openSession(engine: Engine, request: SessionRequest): Promise<OpenSession> {
  const { sessions, defaults, limits } = engine;
  const { name, generatedName, env } = request;
  checkId(name, "name");
  checkEnvironment(env, limits);
  if (request.cwd) checkDirectory("cwd", request.cwd);
  if (request.shell) checkShell(request.shell);

  if (!sessions.get(name)) {
    const user = request.user || defaults.user;
    const uid = user ? (await accountOf(user)).uid : (process.getuid?.() ?? 0);
    if (request.cwd) await checkIsDirectory(request.cwd);
    const state = { [DIRECTORY]: asBytes(request.cwd || defaults.workspace) };
    const settings = { user, uid, shell: request.shell || defaultShell(), login: !request.noLogin, env };
    // Another call may have opened it meanwhile.
    if (!sessions.get(name))
      sessions.add({ name, generatedName, serial: freshUuid(), createdAt: Date.now(), ...settings, state });
  }
  const session = sessions.get(name) as OpenSession;
  for (const field of ["user", "shell"] as const) {
    if (request[field] === "" || request[field] === session[field]) continue;
    const message = `the session ${quote(name)} is open with another ${field}: close it, or choose another name`;
    throw new Fault("ALREADY_EXISTS", message, { field });
  }
  return session;
}

function defaultShell(): string {
  return (
    DEFAULT_PATH.split(":")
      .map((folder) => `${folder}/bash`)
      .find((path) => existsSync(path)) ?? "/bin/sh"
  );
}

function checkShell(shell: string): void {
  if (shell.includes("/")) checkDirectory("shell", shell);
  if (!SHELLS.includes(basename(shell))) throw invalid("shell", `is ${quote(shell)}: give one of ${SHELLS.join(", ")}`);
}

async function checkIsDirectory(path: string): Promise<void> {
  const errno = await stat(path).then((found) => (found.isDirectory() ? undefined : "ENOTDIR"), errnoOf);
  if (errno === undefined) return;
  const message = `cwd ${quote(path)} is not a directory in the guest (${errno})`;
  throw new Fault(errno === "ENOENT" ? "NOT_FOUND" : "IO_FAILED", message, { field: "cwd", errno, path });
}
