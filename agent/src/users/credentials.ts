import type { Credentials } from "@guestwire/linux";
import type { Account } from "./account-tables.ts";

const OWN_UID = process.getuid?.() ?? 0;
const OWN_GID = process.getgid?.() ?? 0;

/**
 * The credentials to switch to, or undefined for no switch. An agent that is not root must not switch to its own
 * account, because `setgroups` fails for it even with the groups that it already has.
 */
export function credentialsFor(account: Account | undefined): Credentials | undefined {
  return OWN_UID !== 0 && account?.uid === OWN_UID && account.gid === OWN_GID ? undefined : account;
}
