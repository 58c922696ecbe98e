// Substitutes a common terminal type for one that the guest's terminfo lacks. The entry of a new terminal, such as
// xterm-ghostty, reaches guests years after the terminal appears, and curses refuses to run without it.
import { existsSync } from "node:fs";
import { access } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";

export const DEFAULT_TERMINAL_TYPE = "xterm-256color";
/** In order of preference. Every modern terminal understands the escape sequences of these types. */
const COMMON_TYPES = [DEFAULT_TERMINAL_TYPE, "xterm", "vt100"];
const SYSTEM_FOLDERS = ["/etc", "/lib", "/usr/share", "/usr/lib", "/usr/local/share"].map((path) => `${path}/terminfo`);
const MAX_OWN_FOLDERS = 16;
/** The time limit for searching a user's own terminfo folders, which may be on a mount that hangs. */
const OWN_FOLDERS_MS = 2000;

/**
 * The common type to use instead of `wanted`. Undefined if the system's terminfo has `wanted`, or has no common type
 * either.
 */
export function substituteFor(wanted: string): string | undefined {
  // Programs understand TERM=dumb without a terminfo entry.
  if (wanted === "dumb" || isInSystem(wanted)) return undefined;
  return COMMON_TYPES.find(isInSystem);
}

/** Whether a program with this environment finds the type in a folder that is not the system's. */
export function isInOwnTerminfo(type: string, env: Readonly<Record<string, unknown>>): Promise<boolean> {
  const folders = [`${env.TERMINFO}`, `${env.HOME}/.terminfo`, ...`${env.TERMINFO_DIRS}`.split(":")];
  const searched = folders.filter((folder) => folder.startsWith("/")).slice(0, MAX_OWN_FOLDERS);
  const search = async (): Promise<boolean> => {
    for (const entry of entriesOf(type, searched)) {
      if ((await access(entry).catch(() => "missing")) !== "missing") return true;
    }
    return false;
  };
  return Promise.race([search(), setTimeout(OWN_FOLDERS_MS, false, { ref: false })]);
}

function isInSystem(type: string): boolean {
  return entriesOf(type, SYSTEM_FOLDERS).some(existsSync);
}

function entriesOf(type: string, folders: string[]): string[] {
  return type.includes("/") ? [] : folders.map((folder) => `${folder}/${type[0]}/${type}`);
}
