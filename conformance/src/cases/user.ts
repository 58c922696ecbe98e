// Checks running a program as another user: its ids, groups and environment, and that it has that user's permissions
// and no more, from the search for the program onwards.
import type { Case, Context } from "../case.ts";
import { shell } from "../run/scratch.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { spawnOwned } from "./support/records.ts";
import type { Account } from "./support/users.ts";
import { account } from "./support/users.ts";
import { environment } from "./support/variables.ts";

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
      const { name, uid, gid } = await account(t);
      const { stdout } = await t.exec({ command: "cat", args: ["/proc/self/status"], cwd: "/", user: name });
      t.match("the real, effective, saved and file uid", stdout, new RegExp(`^Uid:(\\s${uid}){4}$`, "m"));
      t.match("the real, effective, saved and file gid", stdout, new RegExp(`^Gid:(\\s${gid}){4}$`, "m"));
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
      if (t.has("stream") && t.has("live-input")) {
        const running = await t.spawn({ ...reopen, openStdin: true });
        await running.write("hi\n");
        await running.readUntil("hi\n");
        await running.endInput();
        t.like("the pipes of a stream", await running.finish(), { stdout: "hi\n", stderr: "error\n" });
      }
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
      const wanted = { code: "START_FAILED", step: "user" } as const;
      // A backend that searches the account files by substring or by pattern would find root for the last three.
      for (const user of ["no-such-user", "0:no-such-group", "roo", "r.ot", "0:roo"])
        await t.rejects(user, t.exec({ command: "true", user }), wanted);
      if (t.has("stream")) await t.rejects("by a stream", t.spawn({ command: "true", user: "no-such-user" }), wanted);
    },
  },
  {
    name: "user/every-way-to-start",
    rules: ["13.1"],
    needs: ["user", "exec"],
    async run(t) {
      const user = `${STRANGER.uid}:${STRANGER.gid}`;
      const request = { ...shell("printf '%s %s' $(id -u) \"$(id -G)\""), cwd: "/", user };
      const readers = {
        Stream: await start(t, request),
        Spawn: await follow(t, (await spawnOwned(t, request)).id, { ownerKey: OWNER }),
        ...(t.has("terminal") && { "a terminal": await start(t, { ...request, terminal: {} }) }),
      };
      for (const [way, reader] of Object.entries(readers)) {
        t.like(`the final record with ${way}`, await reader.finish(), { user });
        t.bytes(`the uid and groups with ${way}`, reader.stdout, `${STRANGER.uid} ${STRANGER.gid}`);
      }
    },
  },
  {
    name: "user/side-by-side",
    rules: ["13.1", "3.13"],
    needs: ["user"],
    async run(t) {
      const own = await identity(t, undefined);
      // The first two differ only in their group, which a cache by uid would miss.
      const users = ["61234:61235", "61234:61236", "61237:61235"];
      const found = await Promise.all([...users, undefined].map((user) => identity(t, user)));
      const wanted = users.map((user) => user.split(":")).map(([uid = "", gid = ""]) => ({ uid, gid, groups: [gid] }));
      t.equal("the ids of three users, and of a start that names none", found, [...wanted, own]);
    },
  },
  {
    name: "user/never-root-by-mistake",
    rules: ["13.1"],
    needs: ["user"],
    async run(t) {
      // The first uid has no account to supply a group. Truncated to 32 bits, the other ids become root or -1
      // ("unchanged").
      for (const user of [STRANGER.uid, "4294967296", "4294967295", "-1", `${STRANGER.uid}:4294967296`]) {
        const found = await identity(t, user).catch(async (error) => {
          const { code } = await t.rejects(`the user ${user}`, Promise.reject(error));
          t.match(`the refusal of the user ${user}`, code ?? "", /^(START_FAILED|INVALID_ARGUMENT)$/);
        });
        if (found) t.ok(`the user ${user} has no id of root's`, !Object.values(found).flat().includes("0"), found);
      }
    },
  },
  {
    name: "user/rights-on-the-way",
    rules: ["13.3", "3.2"],
    needs: ["user"],
    async run(t) {
      const user = `${STRANGER.uid}:${STRANGER.gid}`;
      const setUp = `umask 022; mkdir -p closed/bin open; chmod 700 closed
        for at in closed/bin open; do printf '#!/bin/sh\\necho %s\\n' $at > $at/tool; chmod 755 $at/tool; done`;
      await t.exec({ ...t.sh(setUp), user: "0" });
      const env = { PATH: `${t.dir}/closed/bin:${t.dir}/open` };
      t.like("the first on PATH that the user may run", await t.exec({ command: "tool", cwd: "/", env, user }), {
        stdout: "open\n",
      });
      const below = t.exec({ command: "true", cwd: `${t.dir}/closed/bin`, user });
      await t.rejects("an open cwd inside a closed one", below, { code: "START_FAILED", step: "cwd", errno: "EACCES" });
    },
  },
];

async function identity(t: Context, user: string | undefined): Promise<Pick<Account, "uid" | "gid" | "groups">> {
  const { stdout } = await t.exec({ ...shell("id -u; id -g; id -G"), cwd: "/", user });
  const [uid = "", gid = "", groups = ""] = stdout.toString().split("\n");
  return { uid, gid, groups: groups.split(" ").sort() };
}
