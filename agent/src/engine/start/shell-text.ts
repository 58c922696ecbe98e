// A request with `shell_text` runs `SHELL -c TEXT` or `SHELL -lc TEXT`. Two things can go wrong with that: a login
// profile may reset the PATH that was asked for, as Debian's does, and Linux takes no argument of 128 KiB or more.
import { basename } from "node:path";
import type { OsString } from "@guestwire/linux";
import { displayText, type StartRequest } from "./request.ts";

const POSIX_SHELLS = new Set(["sh", "ash", "dash", "bash", "ksh", "ksh93", "mksh", "oksh", "posh", "yash", "zsh"]);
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

/** The arguments and the added variables that run `text`. `file` holds the text if that is oversized. */
export function shellInvocation(
  request: StartRequest,
  text: OsString,
  file: string | undefined,
  wantedPath: string | undefined,
): { args: readonly OsString[]; env: Record<string, string> } {
  const flag = displayText(request.args[0] ?? "");
  const rest = request.args.slice(2);
  if (!isPosixShell(request.command)) {
    // All that is known of another interpreter is that it can be given a file.
    return { args: file ? [...(flag === "-lc" ? ["-l"] : []), file, ...rest] : request.args, env: {} };
  }
  // Unlike `sh FILE`, the "." command leaves $0 as it is.
  const code = file ? `. '${file.replaceAll("'", "'\\''")}'` : text;
  if (flag !== "-lc" || wantedPath === undefined) return { args: [flag, code, ...rest], env: {} };
  return {
    args: [flag, Buffer.concat([Buffer.from(PREFIX), Buffer.from(code)]), ...rest],
    env: { GUESTWIRE_PATH: wantedPath, GUESTWIRE_RESTORE_PATH: RESTORE_PATH },
  };
}

function isPosixShell(command: OsString): boolean {
  return POSIX_SHELLS.has(basename(displayText(command)));
}
