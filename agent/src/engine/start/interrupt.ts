// On a terminal, Ctrl-C reaches both a program and the shell that waits for it. Debian's sh then kills itself with
// SIGINT as soon as the program ends, even if the program handled the key and ran on for an hour, as a REPL does. bash
// reports the program's own exit instead. This file rewrites shell text so that sh does the same.
import { splitLastCommand } from "../sessions/last-command.ts";

const PLAIN_NAME = /^[\w./+-]{1,255}$/;

/**
 * Sets a trap that kills the shell with SIGINT as usual, unless its last program was running and has survived the
 * signal. A trap that the text sets replaces this one. The prefix goes on the text's first line, so that line numbers
 * do not change.
 */
const PREFIX = [
  `trap '{ case \${__guestwire_in_last-}:$? in :* | 1:130) trap - INT; kill -INT $$;; esac; } 2>/dev/null' INT`,
  // Only an external program counts. If the last command is a builtin or a function, Ctrl-C must still end the shell.
  `__guestwire_before_last() { case $(command -v -- "$2") in */*) set +a; __guestwire_in_last=1;; esac; return "$1"; }`,
  "",
].join("; ");

/**
 * Rewrites shell text so that its exit is that of its last program, even after a Ctrl-C that the program has handled.
 */
export function deferInterruptsToLastProgram(text: string): string {
  const split = splitLastCommand(text);
  if (!split || !PLAIN_NAME.test(split.program)) return text;
  const { before, assignments, program, rest } = split;
  // This leaves $? as it was, does not count as a failure under `set -e`, and does not show under `set -x`.
  const note = `{ __guestwire_before_last "$?" ${program} && :; } 2>/dev/null`;
  return `${PREFIX}${before}{ ${note}; ${assignments}${program}${rest}; }`;
}
