import type { Case, Context } from "../case.ts";
import { shell } from "../run/scratch.ts";
import { environment } from "./start.ts";

interface Account {
  name: string;
  uid: string;
  gid: string;
  home: string;
  /** Every gid, the primary one included, sorted. */
  groups: string[];
}

/** A uid and a gid that no distribution gives out. */
const STRANGER = { uid: "61234", gid: "61235" };

export const users: Case[] = [
  {
    name: "user/by-name-and-uid",
    rules: ["13.1", "3.4"],
    needs: ["user"],
    async run(t) {
      const { name, uid, gid, home, groups } = await account(t);
      for (const user of [name, uid]) {
        t.equal(`the ids of ${user}`, await identity(t, user), { uid, gid, groups });
        const wanted: Record<string, string> = { HOME: home, USER: name, LOGNAME: name };
        for (const overridden of t.info.defaults?.envNames ?? []) delete wanted[overridden];
        t.like(`the environment of ${user}`, await environment(t, { user }), wanted);
      }
      t.like("with HOME in the request", await environment(t, { user: name, env: { HOME: "/x" } }), { HOME: "/x" });
    },
  },
  {
    name: "user/supplementary-groups",
    rules: ["13.1"],
    needs: ["user"],
    async run(t) {
      const { name, groups } = await account(t);
      if (groups.length < 2) t.unsupported("no user of the guest is in two groups");
      t.equal(`the groups of ${name}`, (await identity(t, name)).groups, groups);
    },
  },
  {
    name: "user/with-a-group",
    rules: ["13.1"],
    needs: ["user"],
    async run(t) {
      const { name, uid } = await account(t);
      t.like("a name and a gid", await identity(t, `${name}:${STRANGER.gid}`), { uid, gid: STRANGER.gid });
      t.like("a uid and a group's name", await identity(t, `${uid}:root`), { uid, gid: "0" });
      const numbers = await identity(t, `${STRANGER.uid}:${STRANGER.gid}`);
      t.equal("ids with no account", numbers, { ...STRANGER, groups: [STRANGER.gid] });
    },
  },
  {
    name: "user/has-no-privilege",
    rules: ["13.1"],
    needs: ["user"],
    async run(t) {
      const { name, uid } = await account(t);
      const { stdout } = await t.exec({ command: "cat", args: ["/proc/self/status"], cwd: "/", user: name });
      t.match("the real, effective, saved and file uid", stdout, new RegExp(`^Uid:(\\s${uid}){4}$`, "m"));
      t.match("the capabilities", stdout, /^CapPrm:\s0+\nCapEff:\s0+$/m);
    },
  },
  {
    name: "user/owns-what-it-is-handed",
    rules: ["13.2"],
    needs: ["user"],
    async run(t) {
      const { name: user, uid } = await account(t);
      const reopen = { ...shell("cat /dev/stdin > /dev/stdout; echo error > /dev/stderr"), cwd: "/", user };
      t.like("its pipes", await t.exec({ ...reopen, stdin: "hi\n" }), { stdout: "hi\n", stderr: "error\n" });
      if (t.has("script")) {
        const script = Buffer.from('stat -L -c %u "$0"');
        t.like("its script", await t.process.exec({ script, cwd: "/", user, id: t.id() }), { stdout: `${uid}\n` });
      }
      if (!t.has("terminal")) return;
      const command = { ...shell('stat -c %u "$(tty)" > "$(tty)"'), cwd: "/", user };
      const running = await t.spawn({ ...command, terminal: { cols: 80, rows: 24 } });
      t.like("its terminal", await running.finish(), { stdout: `${uid}\r\n` });
    },
  },
  {
    name: "user/rights-at-the-start",
    rules: ["13.3"],
    needs: ["user"],
    async run(t) {
      const { name: user } = await account(t);
      await t.exec({ ...t.sh("mkdir -m 700 closed; echo true > program; chmod 700 program"), user: "0" });
      const denied = { code: "START_FAILED", errno: "EACCES" } as const;
      await t.rejects("a closed cwd", t.exec({ command: "true", cwd: `${t.dir}/closed`, user }), {
        ...denied,
        step: "cwd",
      });
      const program = t.exec({ command: `${t.dir}/program`, cwd: "/", user });
      await t.rejects("a closed program", program, { ...denied, step: "program" });
    },
  },
  {
    name: "user/unknown",
    rules: ["13.3"],
    needs: ["user"],
    async run(t) {
      for (const user of ["no-such-user", "0:no-such-group"]) {
        await t.rejects(user, t.exec({ command: "true", user }), { code: "START_FAILED", step: "user" });
      }
    },
  },
];

/** The guest's own user with the most groups, other than root. The suite adds no accounts to a guest. */
export async function account(t: Context): Promise<Account> {
  const table = async (file: string) => (await t.run(`cat ${file} || :`)).split("\n").map((line) => line.split(":"));
  const [passwd, group] = [await table("/etc/passwd"), await table("/etc/group")];
  const accounts = passwd.flatMap(([name = "", , uid, gid = "", , home = ""]): Account[] => {
    const others = group.filter((entry) => entry[3]?.split(",").includes(name)).map((entry) => entry[2] ?? "");
    return Number(uid) > 0
      ? [{ name, uid: String(uid), gid, home, groups: [...new Set([gid, ...others])].sort() }]
      : [];
  });
  accounts.sort((a, b) => b.groups.length - a.groups.length);
  return accounts[0] ?? t.unsupported("the guest has no user but root");
}

async function identity(t: Context, user: string): Promise<Pick<Account, "uid" | "gid" | "groups">> {
  const { stdout } = await t.exec({ ...shell("id -u; id -g; id -G"), cwd: "/", user });
  const [uid = "", gid = "", groups = ""] = stdout.toString().split("\n");
  return { uid, gid, groups: groups.split(" ").sort() };
}
