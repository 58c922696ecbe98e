// A request with `shell_text` runs `SHELL -c TEXT`, `SHELL -lc TEXT` or, with a script, `SHELL -l FILE`. Three things can
// go wrong with that: a login profile may reset the PATH that was asked for, as Debian's does, Linux takes no argument of
// 128 KiB or more, and on a terminal the shell may die of a Ctrl-C that its program has handled.
import { basename } from "node:path";
import type { OsString } from "@guestwire/linux";
import { leavingInterruptsToLastProgram } from "./interrupt.ts";
import { displayText, type StartRequest, terminalOf } from "./request.ts";

const POSIX_SHELLS = new Set(["sh", "ash", "dash", "bash", "ksh", "ksh93", "mksh", "oksh", "posh", "yash", "zsh"]);
const SHELLS_THAT_DIE_OF_CTRL_C = new Set(["sh", "ash", "dash"]);
const MAX_KERNEL_ARGUMENT_BYTES = 128 * 1024 - 1;

/**
 * Goes before the text, on its first line, so that line numbers stay as they are. The code and the PATH travel in
 * variables, which keeps them out of `ps` and out of the shell's error messages.
 */
const PREFIX = 'eval "$GUESTWIRE_RESTORE_PATH"; ';
/** Puts the PATH that was asked for first, and after it each other directory that the profile has set. */
const RESTORE_PATH = `GUESTWIRE_REST="\${PATH-}:"; PATH=$GUESTWIRE_PATH
while [ -n "$GUESTWIRE_REST" ]; do
  GUESTWIRE_PATH=\${GUESTWIRE_REST%%:*}; GUESTWIRE_REST=\${GUESTWIRE_REST#*:}
  case ":\${PATH}:" in *":\${GUESTWIRE_PATH}:"*) continue;; esac
  [ -z "$GUESTWIRE_PATH" ] || PATH="\${PATH:+\${PATH}:}\${GUESTWIRE_PATH}"
done
export PATH; unset GUESTWIRE_PATH GUESTWIRE_REST GUESTWIRE_RESTORE_PATH`;

/** The text, if the request is marked as shell text and has that form. */
export function shellTextOf({ shellText, script, args: [flag, text] }: StartRequest): OsString | undefined {
  return shellText && !script && flag !== undefined && ["-c", "-lc"].includes(displayText(flag)) ? text : undefined;
}

/** The shell text, if it is too long to be an argument. */
export function oversizedShellText(request: StartRequest): OsString | undefined {
  const text = shellTextOf(request);
  const room = MAX_KERNEL_ARGUMENT_BYTES - (isPosixShell(request.command) ? PREFIX.length : 0);
  return text !== undefined && Buffer.byteLength(text) > room ? text : undefined;
}

/** How a request is changed in order to run its shell text. */
export interface ShellInvocation {
  args: readonly OsString[];
  env: Record<string, string>;
  /** What to store in front of the script. */
  scriptPrefix?: string;
}

/** Undefined if the request can run as it is. `file` holds its script, or its text if that is oversized. */
export function shellInvocation(
  request: StartRequest,
  file: string | undefined,
  wantedPath: string | undefined,
): ShellInvocation | undefined {
  if (!request.shellText) return undefined;
  const { args } = request;
  const flag = displayText(args[0] ?? "");
  const posix = isPosixShell(request.command);
  const env =
    wantedPath === undefined ? undefined : { GUESTWIRE_PATH: wantedPath, GUESTWIRE_RESTORE_PATH: RESTORE_PATH };
  if (request.script)
    return env && posix && flag === "-l" && args.length === 1 ? { args, env, scriptPrefix: PREFIX } : undefined;

  const text = shellTextOf(request);
  if (text === undefined) return undefined;
  const rest = args.slice(2);
  // All that is known of another interpreter is that it can be given a file.
  if (!posix) return file ? { args: [...(flag === "-lc" ? ["-l"] : []), file, ...rest], env: {} } : undefined;
  // Unlike `sh FILE`, the "." command leaves $0 as it is.
  const code = file && !request.sessionCode ? `. ${shellQuote(file)}` : withCtrlCMended(request, text);
  if (!env || flag !== "-lc") return { args: [flag, code, ...rest], env: {} };
  return { args: [flag, Buffer.concat([Buffer.from(PREFIX), Buffer.from(code)]), ...rest], env };
}

function withCtrlCMended(request: StartRequest, text: OsString): OsString {
  const isAffected = terminalOf(request) && SHELLS_THAT_DIE_OF_CTRL_C.has(basename(displayText(request.command)));
  if (!isAffected || request.sessionCode) return text;
  return Buffer.from(leavingInterruptsToLastProgram(Buffer.from(text).toString("latin1")), "latin1");
}

/** One word that a POSIX shell takes as it is. */
export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function isPosixShell(command: OsString): boolean {
  // A script with no command runs under /bin/sh.
  return POSIX_SHELLS.has(basename(displayText(command) || "sh"));
}
