// Works out the arguments, environment, directory and credentials of a program from its request and the defaults.
import { basename } from "node:path";
import type { Credentials, OsString, Rlimit } from "@guestwire/linux";
import type { Defaults } from "../../defaults.ts";
import { DEFAULT_PATH, searchPaths } from "../../os/search-path.ts";
import { credentialsFor } from "../../users/credentials.ts";
import { type Account, ownAccount } from "../../users/look-up.ts";
import { MARKER_NAME } from "../tree/marker.ts";
import { type StartRequest, terminalOf } from "./request.ts";
import { resolveRlimits } from "./rlimits.ts";
import { shellInvocation } from "./shell-text.ts";
import { systemEnvironment } from "./system-environment.ts";
import { DEFAULT_TERMINAL_TYPE, isInOwnTerminfo, substituteFor } from "./terminal-type.ts";

const SHELL = "/bin/sh";
/** Both glibc and musl provide this locale without any language pack. */
const DEFAULT_LOCALE = "C.UTF-8";

/** What a start is planned from. */
export interface StartInputs {
  request: StartRequest;
  defaults: Defaults;
  marker: string;
  /** Where to store the request's `scriptContent`, if it has any. */
  scriptPath: string | undefined;
}

/** A request with the defaults, the account and the search path worked out. */
export interface Plan {
  command: OsString;
  argv: OsString[];
  paths: OsString[];
  env: OsString[];
  cwd: OsString;
  credentials: Credentials | undefined;
  rlimits: Rlimit[];
  /** Shell code that is written into the script's file, ahead of the script. */
  scriptPrefix: string;
}

/** `account` belongs to the user that the request or the defaults name, and is undefined if they name none. */
export function plan(
  { request, defaults, marker, scriptPath }: StartInputs,
  account: Account | undefined,
  terminalType?: string,
): Plan {
  const terminal = terminalOf(request);
  const identity = account ?? ownAccount();
  const loginShell = request.command.length === 0 && !request.script ? (identity?.shell ?? SHELL) : undefined;
  const command = request.command.length > 0 ? request.command : (loginShell ?? SHELL);
  const shell = shellInvocation(request, scriptPath, request.env.PATH ?? defaults.env.PATH);

  const env = new Map<string, OsString>([
    ["PATH", DEFAULT_PATH],
    ["HOME", account?.home ?? defaults.workspace],
    ["LANG", DEFAULT_LOCALE],
  ]);
  if (identity?.name !== undefined) env.set("USER", identity.name).set("LOGNAME", identity.name);
  env.set("SHELL", loginShell ?? usableShell(identity));
  for (const [name, value] of systemEnvironment()) env.set(name, value);
  for (const [name, value] of Object.entries(defaults.env)) env.set(name, value);
  if (terminal) env.set("TERM", terminalType ?? (terminal.term || DEFAULT_TERMINAL_TYPE));
  for (const [name, value] of Object.entries(request.env)) env.set(name, value);
  for (const [name, value] of Object.entries(shell?.env ?? {})) env.set(name, value);
  env.set(MARKER_NAME, marker);

  return {
    command,
    argv: [
      // A leading dash is how a shell learns that it is a login shell.
      loginShell ? `-${basename(loginShell)}` : command,
      ...(shell?.args ?? request.args),
      ...(request.script && scriptPath ? [scriptPath, ...request.scriptArgs] : []),
    ],
    paths: searchPaths(command, String(env.get("PATH"))),
    env: Array.from(env, ([name, value]) =>
      typeof value === "string" ? `${name}=${value}` : Buffer.concat([Buffer.from(`${name}=`), value]),
    ),
    cwd: request.cwd.length > 0 ? request.cwd : defaults.workspace,
    credentials: credentialsFor(account),
    rlimits: resolveRlimits({ ...defaults.rlimits, ...request.rlimits }),
    scriptPrefix: shell?.scriptPrefix ?? "",
  };
}

/**
 * If the system's terminfo lacks the requested terminal type, resolves with the type to use: the same one if the user's
 * own terminfo has it, and otherwise a common one. Almost every start needs no such search, and gets undefined.
 */
export function chooseTerminalType(
  { request, defaults }: StartInputs,
  account: Account | undefined,
): Promise<string> | undefined {
  const terminal = terminalOf(request);
  if (!terminal || request.env.TERM !== undefined) return undefined;
  const wanted = terminal.term || DEFAULT_TERMINAL_TYPE;
  const substitute = substituteFor(wanted);
  if (substitute === undefined) return undefined;
  const home = account?.home ?? defaults.workspace;
  const env = { HOME: home, ...Object.fromEntries(systemEnvironment()), ...defaults.env, ...request.env };
  return isInOwnTerminfo(wanted, env).then((found) => (found ? wanted : substitute));
}

/** Programs such as tmux and flock run their commands with $SHELL, so a service account's `nologin` would break them. */
function usableShell(account: Account | undefined): string {
  return account?.shell === undefined || /\/(nologin|false|true)$/.test(account.shell) ? SHELL : account.shell;
}
