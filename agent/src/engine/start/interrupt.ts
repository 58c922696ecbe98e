// Ctrl-C reaches both a program and the shell that waits for it. Debian's sh then ends by SIGINT once the program has
// ended, even if the program handled the key and ran on for an hour, as a REPL does. bash gives the program's own exit.
import { splitLastCommand } from "../sessions/last-command.ts";

const PLAIN_NAME = /^[\w./+-]{1,255}$/;

/**
 * Ends the shell by SIGINT as usual, unless its last program was running and has survived the signal. A trap that the text
 * sets replaces this one. All of it goes on the text's first line, so that line numbers stay as they are.
 */
const PREFIX = [
  `trap '{ case \${__guestwire_in_last-}:$? in :* | 1:130) trap - INT; kill -INT $$;; esac; } 2>/dev/null' INT`,
  // Nothing else would stop a builtin or a function, so only a program counts.
  `__guestwire_before_last() { case $(command -v -- "$2") in */*) set +a; __guestwire_in_last=1;; esac; return "$1"; }`,
  "",
].join("; ");

/** Shell text whose exit is that of its last program, whatever Ctrl-C that program has handled. */
export function leavingInterruptsToLastProgram(text: string): string {
  const split = splitLastCommand(text);
  if (!split || !PLAIN_NAME.test(split.program)) return text;
  const { before, assignments, program, rest } = split;
  // This leaves $? as it was, does not count as a failure under `set -e`, and does not show under `set -x`.
  const note = `{ __guestwire_before_last "$?" ${program} && :; } 2>/dev/null`;
  return `${PREFIX}${before}{ ${note}; ${assignments}${program}${rest}; }`;
}
