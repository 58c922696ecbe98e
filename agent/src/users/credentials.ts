import type { Credentials } from "@guestwire/linux";
import type { Account } from "./account-tables.ts";

const OWN_UID = process.getuid?.() ?? 0;
const OWN_GID = process.getgid?.() ?? 0;

/** An agent that is not root may not set its groups, even to the ones it has. */
export function credentialsFor(account: Account | undefined): Credentials | undefined {
  return OWN_UID !== 0 && account?.uid === OWN_UID && account.gid === OWN_GID ? undefined : account;
}
