import { basename } from "node:path";
import { type Credentials, type OsString, RLIMIT_INFINITY, RLIMIT_NAMES, type Rlimit } from "@guestwire/linux";
import { MARKER_NAME } from "../tree/proc.ts";
import { type StartRequest, terminalOf } from "./request.ts";
import { type Account, findAccount } from "./users.ts";

export const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const SHELL = "/bin/sh";
const OWN_UID = process.getuid?.() ?? 0;
const OWN_GID = process.getgid?.() ?? 0;

export interface StartDefaults {
  env: Readonly<Record<string, string>>;
  /** Empty for the agent's own. */
  user: string;
  workspace: string;
}

/** A request with the defaults, the account and the search path worked out. */
export interface Plan {
  command: OsString;
  argv0: OsString;
  paths: OsString[];
  env: string[];
  cwd: OsString;
  credentials: Credentials | undefined;
  rlimits: Rlimit[];
}

export function plan(request: StartRequest, defaults: StartDefaults, marker: string): Plan {
  const user = request.user || defaults.user;
  const account = user === "" ? undefined : findAccount(user);
  const terminal = terminalOf(request);
  const login = request.command.length === 0 && !request.script;
  const loginShell = login ? ((account ?? findAccount(String(OWN_UID))).shell ?? SHELL) : undefined;
  const command = request.command.length > 0 ? request.command : (loginShell ?? SHELL);

  const env = new Map([
    ["PATH", DEFAULT_PATH],
    ["HOME", account?.home ?? defaults.workspace],
  ]);
  if (account?.name !== undefined) env.set("USER", account.name).set("LOGNAME", account.name);
  if (loginShell) env.set("SHELL", loginShell);
  for (const [name, value] of Object.entries(defaults.env)) env.set(name, value);
  if (terminal) env.set("TERM", terminal.term || "xterm-256color");
  for (const [name, value] of Object.entries(request.env)) env.set(name, value);
  env.set(MARKER_NAME, marker);

  return {
    command,
    // A leading dash is how a shell learns that it is a login shell.
    argv0: loginShell ? `-${basename(loginShell)}` : command,
    paths: searchPaths(command, env.get("PATH") ?? DEFAULT_PATH),
    env: Array.from(env, ([name, value]) => `${name}=${value}`),
    cwd: request.cwd.length > 0 ? request.cwd : defaults.workspace,
    credentials: credentialsFor(account),
    rlimits: Object.entries(request.rlimits).map(([name, { soft = RLIMIT_INFINITY, hard = RLIMIT_INFINITY }]) => ({
      resource: (RLIMIT_NAMES as readonly string[]).indexOf(name),
      soft,
      hard,
    })),
  };
}

/** An agent that is not root may not set its groups, even to the ones it has. */
export function credentialsFor(account: Account | undefined): Credentials | undefined {
  return OWN_UID !== 0 && account?.uid === OWN_UID && account.gid === OWN_GID ? undefined : account;
}

/** Longer than any file's name. The kernel then says so once, instead of once for each directory. */
const MAX_FILE_NAME = 255;

export function searchPaths(command: OsString, path: string): OsString[] {
  if (hasSlash(command) || command.length > MAX_FILE_NAME) return [command];
  return path.split(":").map((entry) => {
    const prefix = `${entry || "."}/`;
    return typeof command === "string" ? prefix + command : Buffer.concat([Buffer.from(prefix), command]);
  });
}

export function hasSlash(command: OsString): boolean {
  return typeof command === "string" ? command.includes("/") : command.includes(0x2f);
}
