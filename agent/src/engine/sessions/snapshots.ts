// Reads the snapshots that a line's shell has appended to its private file, and finds what the line changed.
//
// A snapshot is a run of sections, from "begin" to "end". A section is a NUL, its title, a NUL, and then whatever one of
// the shell's builtins printed. No shell can print a NUL in a name or a value, so nothing needs escaping.
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import type { ByteString } from "@guestwire/linux";
import { errnoOf } from "../../fault.ts";
import { shellQuote } from "../start/shell-text.ts";
import { MARKER_NAME } from "../tree/marker.ts";
import { DIRECTORY, type ShellState, variableKey } from "./state.ts";

/**
 * The variables that the shell or the agent sets by itself. A session does not carry them from one line to the next.
 */
const NOT_CARRIED = new RegExp(
  `^(?:_|${MARKER_NAME}|__guestwire_.*|BASH(?:OPTS|PID|_(?!ENV$|COMPAT$).*)|COLUMNS|DIRSTACK|EPOCH(?:REALTIME|SECONDS)|FUNCNAME|GROUPS|HISTCMD|LINENO|LINES|OPTIND|PIPESTATUS|PWD|S?RANDOM|SECONDS|SHELLOPTS|SHLVL)$`,
);
const REMOVAL: Record<string, string> = { variable: "unset -v", function: "unset -f", alias: "\\command unalias" };

export interface PrivateFile {
  path: string;
  /** The offset in the file at which the snapshots begin. */
  offset: number;
  /** The user that must own the file. Anyone can create files in its directory. */
  uid: number;
  maxBytes: number;
}

interface Snapshot {
  state: Map<ByteString, ByteString>;
  /** The names of the variables that a function's local variables were shadowing, or "*" if that may be any of them. */
  hidden: Set<ByteString>;
}

/**
 * Returns what the line changed, and throws if it may have changed something that cannot be read. An incomplete
 * snapshot is no error if the shell was `killed`.
 */
export function readChanges(file: PrivateFile, killed: boolean): ShellState {
  const text = readSnapshots(file);
  if (text === undefined) return {};
  const begun = text.split("\0begin\0").slice(1);
  const whole = begun.filter((each) => each.endsWith("\0end\0"));
  if (whole.length < begun.length && !killed) throw new Error("its shell could not write them down");
  if (whole.length < 2) return {};
  return difference(parseSnapshot(whole[0] as string), parseSnapshot(whole.at(-1) as string));
}

/** Undefined if there is no file, as when the previous serving process has read and removed it. */
function readSnapshots({ path, offset, uid, maxBytes }: PrivateFile): ByteString | undefined {
  let fd: number;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
  try {
    const stat = fstatSync(fd);
    const first = Buffer.alloc(1);
    // The file should begin with the agent's code. If it begins with a NUL, as a snapshot does, the line has removed
    // it, and the shell has created it again.
    if (!stat.isFile() || stat.uid !== uid || stat.size < offset || !readSync(fd, first, 0, 1, 0) || first[0] === 0)
      throw new Error(`it removed or changed ${path}`);
    if (stat.size - offset > maxBytes) throw new Error("its variables and functions are larger than max_session_bytes");
    const bytes = Buffer.allocUnsafe(stat.size - offset);
    return bytes.toString("latin1", 0, readSync(fd, bytes, 0, bytes.length, offset));
  } finally {
    closeSync(fd);
  }
}

function difference(before: Snapshot, after: Snapshot): ShellState {
  const changes: ShellState = {};
  for (const key of new Set([...before.state.keys(), ...after.state.keys()])) {
    const [kind = "", name = ""] = key.split(" ");
    const code = after.state.get(key);
    if (code === before.state.get(key)) continue;
    if (kind === "variable" && (NOT_CARRIED.test(name) || after.hidden.has(name) || after.hidden.has("*"))) continue;
    if (code !== undefined) changes[key] = code;
    else if (kind in REMOVAL) changes[key] = `${REMOVAL[kind]} ${shellQuote(name)} 2>/dev/null`;
  }
  return changes;
}

function parseSnapshot(text: ByteString): Snapshot {
  const state: Snapshot["state"] = new Map();
  const hidden: Snapshot["hidden"] = new Set();
  const pieces = text.split("\0");
  for (let at = 1; at < pieces.length; at += 2) {
    const [title, printed] = [pieces[at] as string, (pieces[at + 1] ?? "").replace(/\n$/, "")];
    if (title === "local") for (const name of printed.split("\n")) hidden.add(name);
    else for (const [key, code] of partsOf(title, printed, state)) state.set(key, code);
  }
  return { state, hidden };
}

/**
 * Parses one section of a snapshot into entries of the shell's state. `earlier` has the entries of the sections before
 * it.
 */
function partsOf(
  title: string,
  printed: ByteString,
  earlier: Snapshot["state"],
): [key: ByteString, code: ByteString][] {
  const named = (pattern: RegExp, part: (name: string, statement: string) => [string, string]): [string, string][] =>
    statements(printed).flatMap((statement) => {
      const name = pattern.exec(statement)?.[1];
      return name === undefined ? [] : [part(name, statement)];
    });
  switch (title) {
    case "directory":
      return [[DIRECTORY, printed]];
    case "umask":
      return [["umask", `umask ${shellQuote(printed)}`]];
    case "stack": {
      const pushes = printed.split("\n").slice(1).reverse();
      return [["stack", pushes.map((path) => `pushd -n -- ${shellQuote(path)} >/dev/null`).join("\n")]];
    }
    case "variables":
      // Unsetting the variable first removes the attributes that the profile or the environment gave it, such as being
      // exported.
      return named(/^(?:declare -\S+ )?([A-Za-z_]\w*)(?:=|$)/, (name, statement) => [
        variableKey(name),
        `unset -v ${name}; ${statement}`,
      ]);
    case "exported":
      return named(/^export ([A-Za-z_]\w*)(?:=|$)/, (name) => [
        variableKey(name),
        `${earlier.get(variableKey(name)) ?? `unset -v ${name}`}; export ${name}`,
      ]);
    case "options":
      return named(/^shopt -. (\w+)$/, (name, statement) => [`option ${name}`, `\\command ${statement}`]);
    case "aliases":
      return named(/^(?:alias (?:-- )?)?'?([^='\s]+)=/, (name, statement) => [
        `alias ${name}`,
        `\\command alias ${statement.replace(/^alias /, "")}`,
      ]);
    default:
      return title.startsWith("function ") ? [[title, printed]] : [];
  }
}

/** Splits at each line end that is not in quotes. */
function statements(text: ByteString): ByteString[] {
  const found: ByteString[] = [];
  let start = 0;
  let quote: "" | "'" | '"' | "$'" = "";
  for (let at = 0; at < text.length; at++) {
    const letter = text[at];
    if (letter === "\\" && quote !== "'") at++;
    else if (quote !== "") quote = letter === quote.at(-1) ? "" : quote;
    else if (letter === '"') quote = letter;
    else if (letter === "'") quote = text[at - 1] === "$" ? "$'" : letter;
    else if (letter === "\n") {
      found.push(text.slice(start, at));
      start = at + 1;
    }
  }
  return [...found, text.slice(start)];
}
