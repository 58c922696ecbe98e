// Finds out who a user is: from the account files, and from the image's name services for what those do not say.
import { errnoOf, Fault, messageOf, quote, SHORTAGES } from "../fault.ts";
import { log } from "../log.ts";
import { SystemFile } from "../os/system-file.ts";
import {
  type Account,
  GROUP,
  hasGroup,
  hasUser,
  PASSWD,
  parseId,
  resolveAccount,
  splitUser,
} from "./account-tables.ts";
import { askForEntry, askForGroups } from "./name-service.ts";

export type { Account };

/** How long the name services get for one user. */
const DEADLINE_MS = 10_000;
/** An answer serves a burst of calls. A change to the account files ends that at once. */
const FRESH_MS = 2000;
/** How long a local user goes without the groups of a directory that has failed, before it is asked again. */
const RETRY_MS = 30_000;
const MAX_REMEMBERED = 256;

const passwdFile = new SystemFile(PASSWD, String);
const groupFile = new SystemFile(GROUP, String);
const ownEntry = new SystemFile(PASSWD, (table) => resolveAccount(String(process.getuid?.() ?? 0), String(table), ""));
/** Whether a source other than /etc/group can make a user a member of a group. */
const hasOtherGroups = new SystemFile("/etc/nsswitch.conf", (content) =>
  [...String(content).matchAll(/^[ \t]*(?:group|initgroups):([^#\n]*)/gm)].some(
    ([, sources = ""]) => sources.replace(/\[.*?\]|\bfiles\b/g, "").trim() !== "",
  ),
);

interface Lookup {
  account: Promise<Account>;
  staleAt: number;
}

const lookups = new Map<string, Lookup>();
/** The account files that `lookups` were made from. */
let tables = { passwd: "", group: "" };

/**
 * Looks up `name`, `uid`, or either with `:group`. A uid needs no entry; its group is then the same number. It fails
 * with START_FAILED, whose errno is ENOENT for an unknown name and ETIMEDOUT if the name services did not answer.
 */
export async function lookUpAccount(user: string): Promise<Account> {
  const [passwd, group] = [read(passwdFile), read(groupFile)];
  if (passwd !== tables.passwd || group !== tables.group) {
    tables = { passwd, group };
    lookups.clear();
  }
  const known = lookups.get(user);
  if (known && performance.now() < known.staleAt) return known.account;

  const lookup: Lookup = {
    staleAt: Infinity,
    account: search(user, passwd, group).then(
      ({ account, freshMs }) => {
        lookup.staleAt = performance.now() + freshMs;
        return account;
      },
      (error) => {
        lookup.staleAt = 0;
        throw error;
      },
    ),
  };
  lookups.delete(user);
  const [oldest = ""] = lookups.keys();
  if (lookups.size >= MAX_REMEMBERED) lookups.delete(oldest);
  lookups.set(user, lookup);
  return lookup.account;
}

/** Like `lookUpAccount`, for a call that starts no program: it fails with INVALID_ARGUMENT or IO_FAILED instead. */
export async function accountOf(user: string): Promise<Account> {
  try {
    return await lookUpAccount(user);
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    const { errno, path } = error.facts;
    if (errno === "ENOENT") throw new Fault("INVALID_ARGUMENT", error.message, { field: "user" });
    throw new Fault("IO_FAILED", error.message, { errno, path });
  }
}

/** The agent's own entry in /etc/passwd, without its groups. A command that names no user can start without it. */
export function ownAccount(): Account | undefined {
  try {
    return ownEntry.read();
  } catch {
    return undefined;
  }
}

async function search(user: string, passwd: string, group: string): Promise<{ account: Account; freshMs: number }> {
  const [who, groupName] = splitUser(user);
  const local = hasUser(passwd, who);
  const deadline = new AbortController();
  const { signal } = deadline;
  const timer = setTimeout(() => deadline.abort(new Error(`no answer came in ${DEADLINE_MS / 1000} s`)), DEADLINE_MS);
  let account: Account | undefined;
  try {
    const userEntry = local || !isKey(who) ? "" : await askForEntry("passwd", who, signal);
    const lacksGroup = groupName !== undefined && isKey(groupName) && !hasGroup(group, groupName);
    // Without its members: that list may have been cut short, and membership is asked about below.
    const groupEntry = lacksGroup ? (await askForEntry("group", groupName, signal)).split(":", 3).join(":") : "";
    // The answer is about this user, even if it spells the name in another way, as Active Directory does.
    const uid = userEntry.split(":")[2];
    const byNumber = uid === undefined ? user : uid + user.slice(who.length);
    account = resolveAccount(byNumber, uid === undefined ? passwd : userEntry, `${group}\n${groupEntry}`);
    if (account.name !== undefined && (!local || read(hasOtherGroups))) {
      const gids = (await askForGroups(account.name, signal)).flatMap((gid) => parseId(gid) ?? []);
      account = { ...account, groups: [...new Set([...account.groups, ...gids])] };
    }
    return { account, freshMs: FRESH_MS };
  } catch (error) {
    if (error instanceof Fault) throw error;
    const shortage = SHORTAGES[errnoOf(error) ?? ""];
    if (local && account && !shortage) {
      // As at a login, a directory that is down does not lock the local users out.
      log("warn", "groups-not-looked-up", { user, error: messageOf(error) });
      return { account, freshMs: RETRY_MS };
    }
    const message = `cannot ask the guest's name services about ${quote(user)}: ${shortage ?? messageOf(error)}`;
    const errno = signal.aborted ? "ETIMEDOUT" : (errnoOf(error) ?? "EIO");
    throw new Fault("START_FAILED", message, { step: "user", errno });
  } finally {
    clearTimeout(timer);
  }
}

/** getent would take "-x" for an option, and both "+0" and "4294967296" for the number 0. */
function isKey(text: string): boolean {
  return parseId(text) !== undefined || !/^(-|\s*[+-]?\d*$)|\0/.test(text);
}

function read<T>(file: SystemFile<T>): T {
  try {
    return file.read();
  } catch (error) {
    const errno = errnoOf(error) ?? "";
    const message = `cannot read ${file.path}: ${SHORTAGES[errno] ?? messageOf(error)}`;
    throw new Fault("START_FAILED", message, { step: "user", errno, path: file.path });
  }
}
