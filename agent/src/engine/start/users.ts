// Reads the account files directly: the bundled C library cannot load the image's name services.
import { readFileSync } from "node:fs";
import type { Credentials } from "@guestwire/linux";
import { errnoOf, Fault, messageOf, quote, SHORTAGES } from "../../fault.ts";

const PASSWD = "/etc/passwd";
const GROUP = "/etc/group";
/** The next number means "no change" to the kernel. */
const MAX_ID = 2 ** 32 - 2;

export interface Account extends Credentials {
  /** These three are absent for a uid with no entry. */
  name?: string;
  home?: string;
  shell?: string;
}

/** Looks up `name`, `uid`, or either with `:group`. A uid needs no entry; its group is then the same number. */
export function findAccount(user: string): Account {
  return resolveAccount(user, readTable(PASSWD), readTable(GROUP));
}

export function resolveAccount(user: string, passwd: string, group: string): Account {
  const colon = user.indexOf(":");
  const [who, groupName] = colon < 0 ? [user] : [user.slice(0, colon), user.slice(colon + 1)];
  const users = rows(passwd).filter((row) => parseId(row[3]) !== undefined);
  const groups = rows(group);
  const entry = users.find((row) => row[0] === who) ?? users.find((row) => parseId(row[2]) === parseId(who));
  const uid = parseId(entry?.[2] ?? who);
  if (uid === undefined) throw unknown("user", who ?? "", PASSWD);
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

function rows(table: string): string[][] {
  return table
    .split("\n")
    .map((line) => line.trim().split(":"))
    .filter((row) => /^[^#]/.test(row[0] ?? "") && parseId(row[2]) !== undefined);
}

function parseId(text: string | undefined): number | undefined {
  return text !== undefined && /^\d+$/.test(text) && Number(text) <= MAX_ID ? Number(text) : undefined;
}

function readTable(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    const errno = errnoOf(error) ?? "";
    if (errno === "ENOENT") return "";
    const message = `cannot read ${path}: ${SHORTAGES[errno] ?? messageOf(error)}`;
    throw new Fault("START_FAILED", message, { step: "user", errno, path });
  }
}

function unknown(kind: string, name: string, path: string): Fault {
  const message = `there is no ${kind} ${quote(name)} in ${path}: add it to the image, or give a number`;
  return new Fault("START_FAILED", message, { step: "user", errno: "ENOENT", path });
}
