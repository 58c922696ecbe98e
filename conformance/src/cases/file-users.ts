// Checks that every file call runs with the permissions of its own `user`, and never with those of another call.
import { randomUUID } from "node:crypto";
import type { Case, Context } from "../case.ts";
import { fileCase, joinData } from "./support/files.ts";
import { range } from "./support/programs.ts";
import { account, UNKNOWN_USER } from "./support/users.ts";

const user = UNKNOWN_USER;
const data = Buffer.from("new");

const userCase: typeof fileCase = (name, rules, run) => fileCase(name, rules, run, ["user"]);

async function asRoot(t: Context, script: string): Promise<string> {
  const result = await t.exec({ ...t.sh(`set -e; umask 022; ${script}`), user: "0" });
  t.like(`the script ${script}`, result, { exit: { code: 0 } });
  return String(result.stdout);
}

export const fileUsers: Case[] = [
  userCase("every-call-as-a-user", ["17.13", "17.2"], async (t, files, at) => {
    await asRoot(
      t,
      "mkdir -m 700 closed; mkdir roots; printf secret > closed/file; : > roots/file; : > mine; chown 61234 mine",
    );
    const [folder, file] = [
      { path: at("closed"), user },
      { path: at("closed/file"), user },
    ];
    // Root goes first, to catch a backend that caches an answer and serves it to another user.
    await files.read({ ...file, user: "0" });
    await files.listDirectory({ ...folder, user: "0" });
    const denied = {
      Stat: () => files.stat(file),
      ListDirectory: () => files.listDirectory(folder),
      Read: () => files.read(file),
      ReadStream: () => joinData(files.readStream(file)),
      "a Write": () => files.write({ path: at("roots/new"), user }),
      "a Write's parents": () => files.write({ path: at("roots/a/new"), user, createParents: true }),
      MakeSymlink: () => files.makeSymlink({ path: at("roots/link"), target: at("mine"), user }),
      "a Move into a directory": () => files.move({ path: at("mine"), destination: at("roots/moved"), user }),
      "a recursive Remove": () => files.remove({ path: at("roots"), recursive: true, ignoreMissing: true, user }),
      ...(t.has("files.find") && { RealPath: () => files.realPath(file) }),
      ...(t.has("files.edit") && {
        "an append": () => files.write({ path: at("roots/file"), data, append: true, user }),
      }),
    };
    for (const [what, call] of Object.entries(denied))
      await t.rejects(what, call(), { code: "PERMISSION_DENIED", errno: "EACCES" });
    const touch = files.setAttributes({ path: at("roots/file"), modifiedAt: { seconds: 5n }, user });
    await t.rejects("setting the time of another's file", touch, { code: "PERMISSION_DENIED", errno: "EPERM" });
    const calls = ["0", user, "0"].map((each) => ({
      kind: { case: "read" as const, value: { ...file, user: each, length: 9n } },
    }));
    const { results } = await files.batch({ calls });
    t.equal(
      "Reads by root, the user and root in one batch",
      results.map(({ kind }) => kind.case),
      ["read", "failure", "read"],
    );
    t.equal("root's directory afterwards", await t.run("ls -A roots; cat roots/file"), "file\n");
  }),
  userCase("owns-all-that-it-creates", ["17.13", "17.8"], async (t, files, at) => {
    await files.makeDirectory({ path: at("a/b"), createParents: true, user });
    await files.makeSymlink({ path: at("link"), target: at("nowhere"), user });
    const id = randomUUID();
    await files.write({ id, path: at("upload"), data, more: true, mode: 0o6750, user });
    await files.write({ id, offset: 3n, data });
    t.equal("the owners", await t.run("stat -c %u:%g a a/b link upload"), `${user}\n`.repeat(4));
    // Writing and changing the owner both clear the setuid and setgid bits, so the backend must set the mode last.
    t.like("the upload", (await files.stat({ path: at("upload") })).file, { uid: 61234, gid: 61235, mode: 0o6750 });
  }),
  userCase("users-at-once", ["17.13"], async (t, files, at) => {
    const users = range(0, 23).map((index) => ["0:0", user, "61234:61236"][index % 3] ?? "");
    const names = users.map((_, index) => String(index));
    await Promise.all(users.map((each, index) => files.makeDirectory({ path: at(String(index)), user: each })));
    t.equal("the owners", (await t.run('stat -c %u:%g "$@"', ...names)).trimEnd().split("\n"), users);
    const { file } = await files.write({ path: at("plain") });
    t.equal("the owner after a call with no user", `${file?.uid}\n`, await t.run("id -u"));
  }),
  userCase("groups-of-a-user", ["17.13"], async (t, files, at) => {
    const { name, groups } = await account(t);
    const gids = [...groups, "61236"];
    await asRoot(t, `for gid in ${gids.join(" ")}; do printf secret > $gid; chown 0:$gid $gid; chmod 640 $gid; done`);
    for (const gid of groups)
      t.like(`a file of the group ${gid}`, await files.read({ path: at(gid), user: name }), { data: "secret" });
    await t.rejects("a file of another group", files.read({ path: at("61236"), user: name }), "PERMISSION_DENIED");
    await t.rejects(
      "a file of that user's group, for the next user",
      files.read({ path: at(groups.at(-1) ?? ""), user }),
      "PERMISSION_DENIED",
    );
  }),
];
