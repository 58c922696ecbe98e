// Checks the basics of Watch: event types, recursion, excludes, cursors and permissions. Cases write events as lines
// such as "created a/b/" (see support/watch.ts).
import { randomUUID } from "node:crypto";
import type { Case } from "../case.ts";
import { crash, repeated } from "./support/crash.ts";
import { filesOn } from "./support/files.ts";
import { meanwhile } from "./support/programs.ts";
import { UNKNOWN_USER } from "./support/users.ts";
import { lineOf, OVERFLOW, Watcher, watchCase, watchesOf, whenThereIsRoom, withoutModified } from "./support/watch.ts";

const user = UNKNOWN_USER;

export const watches: Case[] = [
  watchCase("types", ["25.1", "25.2"], async (t) => {
    await t.run("mkdir sub; : > old");
    const watcher = await Watcher.start(t);
    const steps: [script: string, ...events: string[]][] = [
      ["mkdir folder; ln -s sub link", "created folder/", "created link"],
      ["echo more >> old", "modified old"],
      ["chmod 600 old", "modified old"],
      ["mv old new", "removed old", "created new"],
      ["rm new; rmdir folder", "removed new", "removed folder/"],
      [": > sub/deeper; cat sub/deeper; ls"],
    ];
    for (const [script, ...events] of steps) t.equal(`the events of ${script}`, await watcher.after(script), events);
  }),
  watchCase("a-name-that-is-not-utf-8", ["25.2"], async (t) => {
    const { request, cursor } = await Watcher.start(t);
    await t.run(`mkdir "$(printf 'a\\377')"`);
    const { events } = await watchesOf(t).watch({ ...request, cursor });
    t.equal("the events", events.map(lineOf), ["created a\ufffd/"]);
    t.bytes("path_bytes", events[0]?.pathBytes ?? new Uint8Array(), Buffer.from("a\xff", "latin1"));
  }),
  watchCase("replacing-is-modifying", ["25.3"], async (t) => {
    await t.run("mkdir staging; : > file; : > staging/new");
    const watcher = await Watcher.start(t);
    t.equal("a rename onto it", await watcher.after("mv staging/new file"), ["modified file"]);
    for (const name of ["file", "fresh"])
      await filesOn(t.own).write({ id: randomUUID(), path: `${t.dir}/${name}`, data: Buffer.from("text") });
    t.equal("two Writes", [...new Set(await watcher.after(":"))], ["modified file", "created fresh"]);
  }),
  watchCase("the-last-write-is-reported", ["25.3"], async (t) => {
    await t.run(": > log");
    const watcher = await Watcher.start(t);
    for (const round of [1, 2, 3]) {
      const lines = await watcher.after("for n in 1 2 3 4 5 6 7 8 9; do echo $n >> log; done");
      t.equal(`the events of burst ${round}`, [...new Set(lines)], ["modified log"]);
    }
  }),
  watchCase("new-folders", ["25.4"], async (t) => {
    await t.run("mkdir -p in out/tree/sub; : > out/tree/sub/old");
    const watcher = await Watcher.start(t, { path: `${t.dir}/in`, recursive: true });
    await t.run("mkdir -p in/a/b/c; : > in/a/b/c/f; ln -s ../out in/link");
    const made = withoutModified(await watcher.until("created a/b/c/f", "created link"));
    const wanted = ["created a/", "created a/b/", "created a/b/c/", "created a/b/c/f"];
    t.equal(
      "a new tree",
      made.filter((line) => line !== "created link"),
      wanted,
    );
    await t.run(": > out/behind-the-link; mv out/tree in");
    const moved = ["created tree/", "created tree/sub/", "created tree/sub/old"];
    t.equal("a tree moved in", withoutModified(await watcher.until(...moved)), moved);
    await t.run("echo x >> in/tree/sub/old");
    await watcher.until("modified tree/sub/old");
  }),
  watchCase("renamed-folders", ["25.4"], async (t) => {
    await t.run("mkdir -p in/a/b in/leaving; : > in/a/b/f");
    const watcher = await Watcher.start(t, { path: `${t.dir}/in`, recursive: true });
    await t.run("mv in/a in/z; mv in/leaving left");
    const renamed = ["removed a/", "created z/", "created z/b/", "created z/b/f", "removed leaving/"];
    t.equal("the renames", await watcher.until(...renamed), renamed);
    await t.run("mkdir left/unseen in/z/b/seen");
    t.equal("later changes", await watcher.until("created z/b/seen/"), ["created z/b/seen/"]);
  }),
  watchCase("excludes", ["25.5"], async (t) => {
    await t.run("mkdir -p src/node_modules");
    const watcher = await Watcher.start(t, { recursive: true, excludes: ["node_modules", "*.log", "src/gen"] });
    const script = "mkdir -p src/node_modules/x node_modules/y src/gen/z gen; : > src/a.log; mv src/a.log src/a.txt";
    t.equal("the events", (await watcher.after(script)).sort(), ["created gen/", "created src/a.txt"]);
  }),
  watchCase("a-folder-that-is-made-again", ["25.6"], async (t) => {
    await t.run("mkdir -p build/dist");
    const watcher = await Watcher.start(t, { path: `${t.dir}/build/dist`, recursive: true });
    await t.run("rm -r build");
    await watcher.until("removed ./");
    await t.run("mkdir -p build/dist/sub");
    t.equal("its return", await watcher.until("created sub/"), ["created ./", "created sub/"]);
    await t.run("rm -r build/dist; mkdir build/dist; : > build/dist/a");
    await watcher.until("removed ./", "created ./", "created a");
    await t.run("mv build old; mkdir -p build/dist/new old/dist/unseen");
    t.ok("the old folder is silent", !(await watcher.until("created new/")).includes("created unseen/"));
  }),
  watchCase("one-file", ["25.6"], async (t) => {
    await t.run(": > file; ln -s file link");
    const watcher = await Watcher.start(t, { path: `${t.dir}/link` });
    for (const script of ["echo x > new; mv new file", "echo x >> file", "echo y > new; mv new file"]) {
      await t.run(script);
      t.equal(`the events of ${script}`, withoutModified(await watcher.until("modified .")), []);
    }
    await t.run("rm file");
    await watcher.until("removed .");
    await t.run(": > file");
    await watcher.until("created .");
  }),
  watchCase("cursors", ["25.1", "25.7"], async (t) => {
    const watcher = await Watcher.start(t);
    const { request, cursor: first } = watcher;
    t.equal("a wait with no change", await watcher.next(50), []);
    const waiting = meanwhile(watcher.next(t.limits.maxWaitMs));
    await t.run("mkdir a");
    t.equal("a wait that a change ends", await t.within("the answer", waiting), ["created a/"]);
    await t.run("mkdir b c");
    await watcher.until("created c/");
    const { events } = await watchesOf(t).watch({ ...request, cursor: first });
    t.equal("the first cursor again", events.map(lineOf), ["created a/", "created b/", "created c/"]);
    watcher.cursor = events[0]?.cursor ?? "";
    t.equal("an event's cursor", await watcher.next(), ["created b/", "created c/"]);
  }),
  watchCase("another-watch-s-cursor", ["25.8"], async (t) => {
    await t.run("mkdir other");
    const watcher = await Watcher.start(t);
    const request = { path: `${t.dir}/other`, cursor: watcher.cursor };
    await t.run("mkdir a");
    const { events, cursor } = await whenThereIsRoom(t, () => watchesOf(t).watch(request));
    t.defer(() => watchesOf(t).unwatch({ cursor }));
    t.equal("the answer", events.map(lineOf), OVERFLOW);
    await t.run("mkdir other/b");
    t.equal("the next", (await watchesOf(t).watch({ ...request, cursor })).events.map(lineOf), ["created b/"]);
    t.equal("the first watch", await watcher.until("created a/"), ["created a/"]);
  }),
  watchCase("unwatch", ["25.8", "25.10"], async (t) => {
    await t.run("mkdir dir");
    const watcher = await Watcher.start(t, { path: `${t.dir}/dir` });
    for (const request of [{ cursor: watcher.cursor }, { id: watcher.request.id }, { id: randomUUID() }])
      await watchesOf(t).unwatch(request);
    await t.run("rmdir dir");
    t.match("the old cursor", String(await watcher.next()), /^overflow \.\/?$/);
    await t.run("mkdir -p dir/a");
    await watcher.until("created a/");
  }),
  {
    ...watchCase("after-a-crash", ["25.8"], async (t) => {
      const watcher = await Watcher.start(t, { recursive: true });
      await crash(t);
      await t.run("mkdir missed");
      t.equal("the old cursor", await repeated(t, () => watcher.next()), OVERFLOW);
      t.equal("a later change", await watcher.after("mkdir missed/seen"), ["created missed/seen/"]);
    }),
    needs: ["files.watch", "outlive"],
    exclusive: true,
  },
  {
    ...watchCase("after-a-restore", ["25.8"], async (t) => {
      const watcher = await Watcher.start(t);
      await t.system.restored({});
      t.equal("the old cursor", await watcher.next(), OVERFLOW);
      t.equal("a later change", await watcher.after("mkdir seen"), ["created seen/"]);
    }),
    needs: ["files.watch", "restored", "snapshots"],
    exclusive: true,
  },
  watchCase(
    "a-user-s-rights",
    ["25.9"],
    async (t) => {
      const asRoot = async (script: string): Promise<void> => {
        const { record } = await t.process.exec({ ...t.sh(script), id: t.id(), user: "0" });
        t.like(script, record, { exit: { kind: { case: "code", value: 0 } } });
      };
      await asRoot("mkdir -m 700 closed; mkdir -m 755 open");
      await t.rejects("a closed folder", Watcher.start(t, { path: `${t.dir}/closed`, user }), "PERMISSION_DENIED");
      const watcher = await Watcher.start(t, { recursive: true, user });
      await asRoot("mkdir -m 700 new; chmod 700 open; mkdir closed/secret new/secret open/secret");
      t.equal("the events", withoutModified(await watcher.after(":")), ["created new/", "overflow open/"]);
      await asRoot("chmod 755 closed");
      await watcher.until("overflow closed/");
      await asRoot("mkdir closed/seen");
      await watcher.until("created closed/seen/");
    },
    ["user"],
  ),
  watchCase("refusals", ["25.10"], async (t) => {
    const { watch } = watchesOf(t);
    const { request } = await Watcher.start(t);
    const [path, id] = [t.dir, randomUUID()];
    t.defer(() => watchesOf(t).unwatch({ id }));
    await t.rejects(
      "a missing path",
      whenThereIsRoom(t, () => watch({ path: `${path}/no`, id })),
      { code: "NOT_FOUND", errno: "ENOENT" },
    );
    await t.rejects("an id in use", watch({ ...request, recursive: true }), "ALREADY_EXISTS");
    const wrong = { cursor: { cursor: "?" }, id: { id: "a b" }, excludes: { excludes: [""] }, path: { path: "" } };
    for (const [field, fields] of Object.entries(wrong))
      await t.rejects(`a wrong ${field}`, watch({ path, id, ...fields }), { code: "INVALID_ARGUMENT", field });
  }),
  {
    ...watchCase("max-watches", ["25.10"], async (t) => {
      if (t.limits.maxWatches > 100) t.unsupported("max_watches is more than this case opens");
      const first = await Watcher.start(t);
      const fill = async (): Promise<void> => {
        for (let count = 0; count < t.limits.maxWatches; count++) {
          const id = randomUUID();
          t.defer(() => watchesOf(t).unwatch({ id }));
          await watchesOf(t).watch({ path: t.dir, id });
        }
      };
      await t.rejects("one too many", fill(), { code: "QUOTA_EXCEEDED", limit: "max_watches" });
      await watchesOf(t).watch(first.request);
      t.equal("the oldest watch", await first.after("mkdir a"), ["created a/"]);
      await watchesOf(t).unwatch({ cursor: first.cursor });
      await Watcher.start(t);
    }),
    exclusive: true,
  },
];
