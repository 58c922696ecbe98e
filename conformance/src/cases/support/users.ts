import type { Context } from "../../case.ts";

/** A uid and gid that no distribution assigns, for a user with no account and no rights. */
export const UNKNOWN_USER = "61234:61235";

export interface Account {
  name: string;
  uid: string;
  gid: string;
  home: string;
  shell: string;
  /** Every gid, the primary one included, sorted. */
  groups: string[];
}

/** The guest's own user with the most groups, other than root. The suite adds no accounts to a guest. */
export async function account(t: Context): Promise<Account> {
  const table = async (file: string) => (await t.run(`cat ${file} || :`)).split("\n").map((line) => line.split(":"));
  const [passwd, group] = [await table("/etc/passwd"), await table("/etc/group")];
  const accounts = passwd.flatMap(([name = "", , uid, gid = "", , home = "", shell]): Account[] => {
    const others = group.filter((entry) => entry[3]?.split(",").includes(name)).map((entry) => entry[2] ?? "");
    return Number(uid) > 0
      ? [
          {
            name,
            uid: String(uid),
            gid,
            home,
            shell: shell || "/bin/sh",
            groups: [...new Set([gid, ...others])].sort(),
          },
        ]
      : [];
  });
  accounts.sort((a, b) => b.groups.length - a.groups.length);
  return accounts[0] ?? t.unsupported("the guest has no user but root");
}
