// The shell code that runs around a session's line: it restores the session's state, runs the line, and appends
// snapshots of the shell's state to the line's private file. sessions.ts explains the scheme. All of it must parse in
// bash, dash and BusyBox's ash.
import type { ByteString } from "@guestwire/linux";
import { shellQuote } from "../start/shell-text.ts";
import { splitLastCommand } from "./last-command.ts";
import { DIRECTORY, type ShellState } from "./state.ts";

/**
 * Appends a snapshot to the private file, in the format that snapshots.ts reads. A subshell keeps its own settings from
 * affecting the line. `command` bypasses any function to which the line has given a builtin's name, and a function that
 * is itself named `command` is removed.
 *
 * If the line exits from inside a function, the shell still shows that function's local variables, which must not be
 * kept. In bash, a variable is found to be local if assigning to the global of that name does not change it. Other
 * shells cannot tell, so there the argument is "*", which treats every variable as local.
 */
const SNAPSHOT = String.raw`__guestwire_section() { \command printf '\000%s\000' "$1"; }
__guestwire_snapshot() {
  \unset -f command
  [ -f "$__guestwire_file" ] || (\command umask 077; : >>"$__guestwire_file")
  {
    __guestwire_section begin
    (
      \command set +euvx
      [ -z "$__guestwire_bash" ] || \command trap - DEBUG ERR RETURN
      __guestwire_section directory; \command pwd
      __guestwire_section umask; \command umask
      __guestwire_section aliases; \command alias
      if [ -z "$__guestwire_bash" ]; then
        __guestwire_section variables; \command set
        __guestwire_section exported; \command export -p
        __guestwire_section local; \command echo "$1"
      else
        __guestwire_section variables; \command declare -p
        __guestwire_section options; \command shopt -p
        __guestwire_section stack; \command dirs -l -p
        \command declare -F | while IFS=' ' \command read -r _ _ __guestwire_name; do
          __guestwire_section "function $__guestwire_name"; \command declare -pf -- "$__guestwire_name"
        done
        __guestwire_section local
        \command caller 2 >/dev/null && \command compgen -v | while IFS= \command read -r __guestwire_name; do
          case $__guestwire_name in __guestwire_*) continue;; esac
          \command declare -g "$__guestwire_name=1234567" &&
            \command eval '[ "${"$"}{!__guestwire_name}" = 1234567 ] || \command echo "$__guestwire_name"'
        done
      fi
      __guestwire_section end
    )
  } >>"$__guestwire_file" || :
}`;

/**
 * Takes the snapshot after the line: when the line returns, or in an EXIT trap if the line exits the shell. Signals are
 * ignored meanwhile, so that a stop cannot tear the snapshot.
 *
 * If the last command is a program, the snapshot is taken before it, and the shell then replaces itself with the
 * program. That would skip a trap that the line has set. Only bash can list its traps in a subshell, so other shells do
 * this only for a line that is a single command. The snapshot is also taken before a final `exec`, which runs no trap,
 * and a final `exit`, which may run the line's own trap instead.
 *
 * A program is told from a builtin by the slash in its path. Some builds of BusyBox give no path for their own applets,
 * and describe one as "sh is sh".
 */
const ENDINGS = String.raw`__guestwire_begin() {
  \command trap '{ __guestwire_after "$?" "$(local _ && echo "*")" || :; } 2>/dev/null' EXIT
  __guestwire_traps=$(trap)
  __guestwire_keep ""
}
__guestwire_after() {
  \unset -f command
  \command set +v
  [ -z "$__guestwire_bash" ] || \command trap - DEBUG RETURN
  \command trap '' INT TERM HUP
  [ -n "$__guestwire_done" ] || __guestwire_keep "$2"
  __guestwire_done=1
  \command trap - INT TERM HUP
  return "$1"
}
__guestwire_look_up() {
  [ -z "$__guestwire_bash" ] && [ "$(\command -V -- "$1")" = "$1 is $1" ] && \command echo "/$1" || \command -v -- "$1"
}
__guestwire_before_last() {
  case $3 in
    exec | exit) __guestwire_keep "";;
    "alias "*) ;;
    */*) [ -n "$__guestwire_bash" ] || [ "$2" = alone ] && [ "$4" = "$__guestwire_traps" ] && __guestwire_keep "" &&
      \command set +a && __guestwire_exec=1;;
  esac
  return "$1"
}`;

/**
 * The text that the shell is started with. The line is run by `eval`, so that errors do not name the private file.
 * "&& :" passes a failure's status on without setting off the line's ERR trap a second time.
 */
export function shellText(path: string): string {
  return `. ${shellQuote(path)} || exit; __guestwire_begin 2>/dev/null; eval "$__guestwire_line"; { __guestwire_after "$?" "" && :; } 2>/dev/null`;
}

/** If the session's directory is gone, the line runs in this stand-in, which is deleted just before the line begins. */
export function standInDirectory(path: ByteString): ByteString {
  return `${path}.gone`;
}

const SETS_LOCALE = /^unset -v (?:LANG|LC_\w+);/;
const TURNS_ON_TRACING =
  /\bset(?:[ \t]+[-+\w]+){0,8}?[ \t]+(?:-[a-zA-Z]*[xv]|xtrace|verbose)|\btrap\b.{0,200}\b(?:DEBUG|RETURN)\b/;

/** What the private file at `path` holds. It defines what `shellText` uses, and restores `state`. */
export function lineCode(path: ByteString, state: ShellState, line: ByteString, keepsChanges: boolean): ByteString {
  const parts = (kind: string): string[] =>
    Object.entries(state).flatMap(([key, code]) => (key.split(" ", 1)[0] === kind ? [code] : []));
  return [
    `__guestwire_file=${shellQuote(path)} __guestwire_bash=\${BASH_VERSINFO-} __guestwire_done= __guestwire_exec=`,
    chooseLine(line),
    SNAPSHOT,
    ENDINGS,
    `__guestwire_keep() { ${keepsChanges ? '__guestwire_snapshot "$1"' : ":"}; }`,
    enter(state[DIRECTORY] ?? "/", standInDirectory(path)),
    ...parts("umask"),
    ...parts("stack"),
    // bash warns when a variable names a locale that is not installed. It did so in the line that set the variable, so
    // the warning is silenced here.
    ...parts("variable").map((code) => (SETS_LOCALE.test(code) ? `{ ${code}; } 2>/dev/null` : code)),
    // A function's patterns may need extglob in order to parse.
    '[ -z "$__guestwire_bash" ] || { __guestwire_extglob=$(shopt -p extglob); shopt -s extglob; }',
    ...parts("function"),
    '[ -z "$__guestwire_bash" ] || { \\command eval "$__guestwire_extglob"; \\command shopt -s expand_aliases; }',
    ...parts("option"),
    ...parts("alias"),
    ":\n",
  ].join("\n");
}

/**
 * Code that enters the session's directory. A real shell whose directory was deleted stays in it, so relative paths
 * reach nothing. The deleted stand-in imitates that. It is as deep as the real directory, so ".." reaches nothing
 * either.
 */
function enter(directory: ByteString, standIn: ByteString): ByteString {
  const [real, root, copy] = [directory, standIn, standIn + directory].map(shellQuote);
  const notice = shellQuote(`guestwire: cannot enter the session's directory ${directory}: cd to an absolute path`);
  return `cd -- ${real} 2>/dev/null || {
  printf '%s\\n' ${notice} >&2
  mkdir -m 700 -- ${root} && mkdir -p -- ${copy} && cd -- ${copy} && rm -r -- ${root} || exit
}`;
}

/**
 * Code that sets the text to be run: the rewritten line, or the original if the rewritten one does not parse, because
 * bash quotes the text in a syntax error. `set -n` makes bash parse without running, which other shells do not promise
 * inside `eval`.
 */
function chooseLine(line: ByteString): ByteString {
  const rewritten = withExec(line);
  const choice = `__guestwire_line=${shellQuote(rewritten)}`;
  if (rewritten === line) return choice;
  return `${choice}
[ -z "$__guestwire_bash" ] || (\\builtin eval "\\builtin set -n || exit
$__guestwire_line") 2>/dev/null || __guestwire_line=${shellQuote(line)}`;
}

/**
 * Rewrites a line so that the shell replaces itself with the last program where it can, as it would outside a session.
 * A shell that stayed would report a death by signal as the exit code 128+n, and would not pass on the signals that it
 * receives.
 */
function withExec(line: ByteString): ByteString {
  // A line that turns on `set -x` is left alone, because the added code would show in its trace.
  const split = TURNS_ON_TRACING.test(line) ? undefined : splitLastCommand(line);
  if (!split) return line;
  const { before, assignments, program, rest } = split;
  const position = before.trim() === "" ? "alone" : "last";
  // This leaves $? as it was, and does not count as a failure under `set -e`. The program's name is expanded in a
  // subshell, so that an error in it, as under `set -u`, is left for the command itself to report.
  // The traps are listed here because a function does not see the ERR trap.
  const decide = `{ __guestwire_before_last "$?" ${position} "$(__guestwire_look_up ${program} "" || :)" "$(trap)" && :; } 2>/dev/null`;
  const command = program + rest;
  return `${before}{ ${decide}; case $__guestwire_exec in 1) ${assignments}exec ${command};; *) ${assignments}${command};; esac; }`;
}
