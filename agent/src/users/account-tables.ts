// Parses /etc/passwd and /etc/group.
import type { Credentials } from "@guestwire/linux";
import { Fault, quote } from "../fault.ts";

export const PASSWD = "/etc/passwd";
export const GROUP = "/etc/group";
/** The next number is (uid_t) -1, which means "no change" to the kernel. */
const MAX_ID = 2 ** 32 - 2;

export interface Account extends Credentials {
  /** `name`, `home` and `shell` are absent for a uid that has no entry. */
  name?: string;
  home?: string;
  shell?: string;
}

/**
 * Looks up a user name or a uid, optionally followed by `:group`. A uid need not have an entry, and its gid is then the
 * same number.
 */
export function resolveAccount(user: string, passwd: string, group: string): Account {
  const [who, groupName] = splitUser(user);
  const groups = rows(group);
  const entry = userEntry(passwd, who);
  const uid = parseId(entry?.[2] ?? who);
  if (uid === undefined) throw unknown("user", who, PASSWD);
  const gid =
    groupName === undefined
      ? (parseId(entry?.[3]) ?? uid)
      : parseId(groups.find((row) => row[0] === groupName)?.[2] ?? groupName);
  if (gid === undefined) throw unknown("group", groupName ?? "", GROUP);
  const name = entry?.[0];
  const others =
    name === undefined ? [] : groups.filter((row) => row[3]?.split(",").includes(name)).map((row) => Number(row[2]));
  return {
    uid,
    gid,
    groups: [...new Set([gid, ...others])],
    name,
    home: entry?.[5] || undefined,
    shell: entry?.[6] || undefined,
  };
}

export function splitUser(user: string): [who: string, group?: string] {
  const colon = user.indexOf(":");
  return colon < 0 ? [user] : [user.slice(0, colon), user.slice(colon + 1)];
}

export function hasUser(passwd: string, who: string): boolean {
  return userEntry(passwd, who) !== undefined;
}

/** A numeric gid always counts as known. */
export function hasGroup(group: string, name: string): boolean {
  return parseId(name) !== undefined || rows(group).some((row) => row[0] === name);
}

function userEntry(passwd: string, who: string): string[] | undefined {
  const users = rows(passwd).filter((row) => parseId(row[3]) !== undefined);
  return users.find((row) => row[0] === who) ?? users.find((row) => parseId(row[2]) === parseId(who));
}

function rows(table: string): string[][] {
  return table
    .split("\n")
    .map((line) => line.trim().split(":"))
    .filter((row) => /^[^#]/.test(row[0] ?? "") && parseId(row[2]) !== undefined);
}

export function parseId(text: string | undefined): number | undefined {
  return text !== undefined && /^\d+$/.test(text) && Number(text) <= MAX_ID ? Number(text) : undefined;
}

function unknown(kind: string, name: string, path: string): Fault {
  const message = `there is no ${kind} ${quote(name)} in ${path} or the guest's name services: add it to the image, or give a number`;
  return new Fault("START_FAILED", message, { step: "user", errno: "ENOENT", path });
}
