// Checks which file changes a watch reports, and under which path, with awkward names, moves and bursts.
import type { Case } from "../case.ts";
import { relativePath } from "./support/paths.ts";
import { GATE, meanwhile, openGate, range } from "./support/programs.ts";
import { Watcher, watchCase, watchesOf, withoutModified } from "./support/watch.ts";

const BURST = 1200;

export const watchEvents: Case[] = [
  watchCase("every-kind-of-change", ["25.2"], async (t) => {
    await t.run("mkdir sub; echo text > file; : > sub/inner");
    const watcher = await Watcher.start(t);
    const steps: [script: string, ...events: string[]][] = [
      ["cat file; ls sub"],
      ["touch -t 200101010000 file", "modified file"],
      [": > file", "modified file"],
      ["chmod 700 sub", "modified sub/"],
      ["mv sub/inner outer", "created outer"],
      ["mv outer sub/inner", "removed outer"],
    ];
    for (const [script, ...events] of steps)
      t.equal(`the events of ${script}`, [...new Set(await watcher.after(script))], events);
  }),
  watchCase("every-kind-of-name", ["25.2", "25.3"], async (t) => {
    const watcher = await Watcher.start(t);
    const { request, cursor } = watcher;
    const folders = [".hidden", ".file.tmp", "file~", "two\nlines", "é", "x".repeat(255)];
    await t.run('mkdir "$@"; mkfifo fifo; ln -s nowhere dangling', ...folders);
    const wanted = [...folders.map((name) => `created ${name}/`), "created fifo", "created dangling"];
    t.equal("the events", withoutModified(await watcher.after(":")), wanted);
    const { events } = await watchesOf(t).watch({ ...request, cursor });
    const withBytes = events.filter(({ pathBytes }) => pathBytes.length > 0);
    t.equal("the events that have path_bytes", withBytes, []);
  }),
  watchCase("a-file-that-stays-open", ["25.2", "25.3"], async (t) => {
    await t.run(": > log; mkfifo gate");
    const watcher = await Watcher.start(t);
    const writing = meanwhile(t.run(`exec >> log; echo one; ${GATE}; echo two; until [ -e go ]; do sleep 0.02; done`));
    await watcher.until("modified log");
    await watcher.after(":");
    await openGate(t);
    await watcher.until("modified log");
    await t.run(": > go");
    await writing;
  }),
  watchCase("a-name-that-comes-and-goes", ["25.1", "25.2"], async (t) => {
    const watcher = await Watcher.start(t);
    const lines = withoutModified(await watcher.after("mkdir a; rmdir a; : > a; rm a; mkdir a"));
    t.equal("the events", lines, ["created a/", "removed a/", "created a", "removed a", "created a/"]);
  }),
  watchCase("a-tree-that-was-there", ["25.1", "25.4"], async (t) => {
    await t.run("mkdir -p in/a/b/c in/.hidden out; ln -s ../out in/link; ln -s .. in/a/loop; : > in/a/b/c/f");
    const watcher = await Watcher.start(t, { path: `${t.dir}/in`, recursive: true });
    await t.run("mkdir out/unseen in/.hidden/x; mv in/a/b/c/f in/a/g; rm in/link; mkdir in/a/b/c/last");
    const wanted = ["created .hidden/x/", "removed a/b/c/f", "created a/g", "removed link", "created a/b/c/last/"];
    t.equal("the events", withoutModified(await watcher.until(...wanted)), wanted);
  }),
  watchCase("folders-with-like-names", ["25.4"], async (t) => {
    await t.run("mkdir -p a/sub ab/sub again");
    const watcher = await Watcher.start(t, { recursive: true });
    await watcher.after("mv a z; mkdir a; rmdir again; mkdir again");
    const folders = ["a/1", "ab/sub/2", "z/sub/3", "again/4"];
    const wanted = folders.map((path) => `created ${path}/`);
    t.equal("later changes", withoutModified(await watcher.after(`mkdir ${folders.join(" ")}`)), wanted);
  }),
  watchCase("a-new-folder-without-recursive", ["25.2", "25.5"], async (t) => {
    const watcher = await Watcher.start(t, { excludes: ["*.log"] });
    t.equal("the events", withoutModified(await watcher.after("mkdir -p new/a b.log")), ["created new/"]);
    t.equal("later changes in it", withoutModified(await watcher.after("mkdir new/b")), []);
  }),
  watchCase("excludes-and-moves", ["25.5", "25.4"], async (t) => {
    await t.run("mkdir -p cache/in/keep cache/in/cache/back out/tree/cache/x out/tree/y");
    // The watched path itself lies under a name that is excluded.
    const request = { path: `${t.dir}/cache/in`, recursive: true, excludes: ["cache", "dist/"] };
    const watcher = await Watcher.start(t, request);
    const steps: [script: string, ...events: string[]][] = [
      ["mv ../../out/tree .", "created tree/", "created tree/y/"],
      ["mv keep cache; mv cache/back .", "removed keep/", "created back/"],
      ["mkdir cache/keep/x back/dist; : > dist; mkdir back/x", "created dist", "created back/x/"],
    ];
    for (const [script, ...events] of steps) {
      await t.run(`cd cache/in && { ${script}; }`);
      t.equal(`the events of ${script}`, withoutModified(await watcher.until(...events)), events);
    }
  }),
  watchCase("paths-of-every-form", ["25.6", "25.2", "17.1"], async (t) => {
    await t.run(`mkdir real "$(printf 'a\\377')"; ln -s real link`);
    const pathBytes = Buffer.concat([Buffer.from(`${t.dir}/a`), Buffer.of(0xff)]);
    const forms = [{ path: `${t.dir}/link` }, { path: `${t.dir}/real/` }, { path: relativePath(t, "real") }];
    for (const [index, form] of [...forms, { path: "", pathBytes }].entries()) {
      const watcher = await Watcher.start(t, form);
      await t.run(`mkdir real/${index} "$(printf 'a\\377')/${index}"`);
      t.equal(`the events of form ${index}`, await watcher.until(`created ${index}/`), [`created ${index}/`]);
      await watchesOf(t).unwatch({ cursor: watcher.cursor });
    }
  }),
  watchCase("a-file-among-others", ["25.6"], async (t) => {
    await t.run(": > file");
    const watcher = await Watcher.start(t, { path: `${t.dir}/file`, recursive: true });
    await t.run(": > file2; mv file moved; echo x >> moved");
    t.equal("the events", await watcher.until("removed ."), ["removed ."]);
    await t.run("mkdir -p file/sub");
    t.equal("a folder in its place", await watcher.until("created sub/"), ["created ./", "created sub/"]);
  }),
  watchCase("a-burst-that-nobody-reads", ["25.8", "25.1"], async (t) => {
    const watcher = await Watcher.start(t);
    await t.run(`mkdir $(seq 1 ${BURST})`);
    const seen: string[] = [];
    await t.until("the last folder, or an OVERFLOW", async () => {
      seen.push(...withoutModified(await watcher.next()));
      return seen.includes(`created ${BURST}/`) || seen.includes("overflow ./");
    });
    const wanted = range(1, BURST).map((name) => `created ${name}/`);
    if (!seen.includes("overflow ./")) t.bytes("the events", Buffer.from(seen.join()), wanted.join());
    await watcher.after(":");
  }),
];
