// A request with `shell_text` runs `SHELL -c TEXT`, `SHELL -lc TEXT` or, with a script, `SHELL -l FILE`. This file
// adjusts such a request to avoid three problems:
// - A login profile may reset the PATH that the request set, as Debian's does. So the text is prefixed with code that
//   restores it.
// - Linux accepts no argument of 128 KiB or more. So a longer text is stored in a file.
// - On a terminal, the shell may die of a Ctrl-C that its program has handled. See interrupt.ts.
import { basename } from "node:path";
import type { OsString } from "@guestwire/linux";
import { deferInterruptsToLastProgram } from "./interrupt.ts";
import { displayText, type StartRequest, terminalOf } from "./request.ts";

const POSIX_SHELLS = new Set(["sh", "ash", "dash", "bash", "ksh", "ksh93", "mksh", "oksh", "posh", "yash", "zsh"]);
const SHELLS_THAT_DIE_OF_CTRL_C = new Set(["sh", "ash", "dash"]);
const MAX_KERNEL_ARGUMENT_BYTES = 128 * 1024 - 1;

/**
 * This goes on the text's first line, so that line numbers do not change. The code and the PATH are passed in
 * variables, which keeps them out of `ps` and out of the shell's error messages.
 */
const PREFIX = 'eval "$GUESTWIRE_RESTORE_PATH"; ';
/** Puts the requested PATH first, followed by any other directories that the profile has added. */
const RESTORE_PATH = `GUESTWIRE_REST="\${PATH-}:"; PATH=$GUESTWIRE_PATH
while [ -n "$GUESTWIRE_REST" ]; do
  GUESTWIRE_PATH=\${GUESTWIRE_REST%%:*}; GUESTWIRE_REST=\${GUESTWIRE_REST#*:}
  case ":\${PATH}:" in *":\${GUESTWIRE_PATH}:"*) continue;; esac
  [ -z "$GUESTWIRE_PATH" ] || PATH="\${PATH:+\${PATH}:}\${GUESTWIRE_PATH}"
done
export PATH; unset GUESTWIRE_PATH GUESTWIRE_REST GUESTWIRE_RESTORE_PATH`;

/** Returns the text after "-c" or "-lc", if the request is marked as shell text and has those arguments. */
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
  /** Shell code that is written into the script's file, ahead of the script. */
  scriptPrefix?: string;
}

/**
 * Returns the changes that the request needs, or undefined if it can run as it is. `file` is the path of its script, or
 * of its shell text if that is too long for an argument.
 */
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
  // Nothing can be assumed of another interpreter, except that it accepts a file as its argument.
  if (!posix) return file ? { args: [...(flag === "-lc" ? ["-l"] : []), file, ...rest], env: {} } : undefined;
  // Unlike `sh FILE`, the "." command leaves $0 as it is.
  const code = file && !request.sessionCode ? `. ${shellQuote(file)}` : withCtrlCFix(request, text);
  if (!env || flag !== "-lc") return { args: [flag, code, ...rest], env: {} };
  return { args: [flag, Buffer.concat([Buffer.from(PREFIX), Buffer.from(code)]), ...rest], env };
}

function withCtrlCFix(request: StartRequest, text: OsString): OsString {
  const isAffected = terminalOf(request) && SHELLS_THAT_DIE_OF_CTRL_C.has(basename(displayText(request.command)));
  if (!isAffected || request.sessionCode) return text;
  return Buffer.from(deferInterruptsToLastProgram(Buffer.from(text).toString("latin1")), "latin1");
}

/** Quotes a text as one literal word for a POSIX shell. */
export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function isPosixShell(command: OsString): boolean {
  // A script with no command runs under /bin/sh.
  return POSIX_SHELLS.has(basename(displayText(command) || "sh"));
}
