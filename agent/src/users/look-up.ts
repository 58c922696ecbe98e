// Looks up users: first in /etc/passwd and /etc/group, and then in the image's name services for whatever those files
// do not say. Results are cached briefly.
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

/** The time limit for the name services to look up one user. */
const DEADLINE_MS = 10_000;
/**
 * A result is cached for this long, which serves a burst of calls. Any change to the account files clears the cache.
 */
const FRESH_MS = 2000;
/** If a name service fails to list a local user's groups, the result without them is cached for this long. */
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
/** The content of the account files from which `lookups` were made. */
let tables = { passwd: "", group: "" };

/**
 * Looks up a user name or a uid, optionally followed by `:group`. A uid need not have an entry, and its gid is then the
 * same number. A failure is START_FAILED, with the errno ENOENT for an unknown name and ETIMEDOUT if the name services
 * did not answer.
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

/**
 * The agent's own entry in /etc/passwd, without its groups. Undefined if the file cannot be read, which must not stop a
 * command that names no user.
 */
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
    // The group's list of members is dropped, because it may have been cut short. Membership is looked up below.
    const groupEntry = lacksGroup ? (await askForEntry("group", groupName, signal)).split(":", 3).join(":") : "";
    // The entry is matched by its uid, because a service such as Active Directory may spell the name differently.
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
      // As with a login, a name service that is down does not lock local users out.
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

/**
 * Whether it is safe to pass this to getent, which would take "-x" for an option, and both "+0" and "4294967296" for
 * uid 0.
 */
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
