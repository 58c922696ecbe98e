// Checks a client's folder sync, mostly in both directions: it sends only what changed, never follows a link out of the
// destination, and deletes only what it was asked to.

import { UNKNOWN_USER } from "../../cases/support/users.ts";
import type { ClientCase } from "../context.ts";
import { expectResult, inBothDirections, treesFor } from "../trees.ts";

export const syncCases: ClientCase[] = [
  ...inBothDirections("only-what-changed", async (t, { source, destination, expectSync, expectAlike, direction }) => {
    const client = await t.client();
    await source.run(`mkdir -p a/b empty; echo one > a/b/file; printf '#!/bin/sh' > run; chmod 755 run; chmod 750 a/b
      : > none; head -c 600000 /dev/urandom > large; ln -s a/b link; mkfifo fifo; echo é > é`);
    const all = { sent: ["a/b/file", "large", "link", "none", "run", "é"], updated: ["a", "a/b", "empty"] };
    await expectSync(client, "a dry run", { ...all, skipped: ["fifo"], bytes: 600_016 }, { dryRun: true });
    t.equal("what the dry run made", await destination.names(), []);
    await expectSync(client, "the first sync", { ...all, skipped: ["fifo"], bytes: 600_016 });
    await source.run("rm fifo");
    await expectAlike();
    await expectSync(client, "with no change", { bytes: 0 });

    await source.run("echo two > a/b/file; touch large; chmod 700 run empty; rm link; ln -s a link");
    await destination.run("echo mine > extra");
    const changed = { sent: ["a/b/file", "link"], updated: ["empty", "large", "run"], bytes: 4 };
    await expectSync(client, "after changes", changed);
    await destination.run("rm extra");
    await expectAlike();
    await expectSync(client, "after those", {});
    const back = { direction: direction === "in" ? "out" : "in" };
    expectResult(t, "the way back", await client.invoke("files.sync", [destination.path, source.path], back), {});
  }),
  ...inBothDirections("same-size-and-time", async (t, { source, destination, expectSync, expectAlike }) => {
    const client = await t.client();
    await source.run("echo one > archived; touch -t 200001010000 archived; echo one > disguised");
    await expectSync(client, "the first sync", { sent: ["archived", "disguised"] });
    await source.run(`echo two > archived; touch -t 200001010000 archived
      touch -r disguised ../time; echo two > disguised; touch -r ../time disguised`);
    await expectSync(client, "a time of whole seconds", { sent: ["archived"] });
    await expectSync(client, "with checksum", { sent: ["disguised"] }, { checksum: true });
    await destination.run("echo six > disguised");
    await expectSync(client, "after an edit at the destination", { sent: ["disguised"] });
    await expectAlike();
  }),
  ...inBothDirections(
    "renamed-over-its-like",
    async (t, { source, destination, direction, expectSync }) => {
      const client = await t.client();
      // As after `git clone`, all files have the same size and time, so only their content shows that one was renamed
      // over another.
      await source.run(`mkdir -p a/b gone; : > ../time
        for file in c1 c2 c3 c4 c5 c6 c7 c8 c9 a/b/c gone/c secret; do
          printf '%8s' $file > $file; touch -r ../time $file
        done; chmod 755 c6`);
      await client.invoke("files.sync", [source.path, destination.path], { direction });
      await source.run("printf '%8s' hidden > secret; touch -r ../time secret");
      const keeping = { exclude: ["secret"] };
      const deleting = { ...keeping, delete: true };

      await source.run("mv c2 c1");
      await expectSync(client, "in one folder", { sent: ["c1"] }, keeping);
      await expectSync(client, "the next sync", { deleted: ["c2"] }, deleting);
      await source.run("mv a/b/c c3; echo new > a/b/c");
      await expectSync(client, "from a path that has a new file", { sent: ["a/b/c", "c3"] }, keeping);
      await source.run("mv gone/c c4; rmdir gone");
      await expectSync(client, "from a folder that is gone", { sent: ["c4"], deleted: ["gone", "gone/c"] }, deleting);
      await source.run("mv c6 c5; chmod 600 c9");
      await expectSync(client, "with another mode", { sent: ["c5"], updated: ["c9"], deleted: ["c6"] }, deleting);

      await client.open("kept", "files.keepInSync", [source.path, destination.path], { direction, ...keeping });
      const next = () => t.within("the next result", client.next("kept"));
      expectResult(t, "the first result", await next(), {});
      await source.run("mv c8 c7");
      expectResult(t, "while kept in sync", await next(), { sent: ["c7"] });
      await client.invoke("kept.close");
      const contents = await destination.run("cat c1 c3 c4 c5 c7 secret");
      t.equal("the files", contents.trim().split(/ +/), ["c2", "a/b/c", "gone/c", "c6", "c8", "secret"]);
    },
    ["files.watch"],
  ),
  ...inBothDirections("types-change", async (t, { source, destination, sync, expectSync, expectAlike }) => {
    const client = await t.client();
    await destination.run(`mkdir -p ../outside folder/deep was-folder; echo kept > ../outside/file; : > folder/deep/x
      : > file; ln -s ../outside link; ln -s ../outside/file file-link`);
    await source.run(
      "mkdir file link; echo a > file/a; echo b > link/file; : > folder; : > file-link; ln -s x was-folder",
    );
    const before = await destination.describe();
    await t.rejects("replacing a folder that holds something, without delete", sync(client), "INVALID_STATE");
    t.equal("the destination after that", await destination.describe(), before);
    await destination.run("rm -r folder/deep");
    await expectSync(client, "the sync", {
      sent: ["file-link", "file/a", "folder", "link/file", "was-folder"],
      updated: ["file", "link"],
      deleted: ["file", "file-link", "folder", "link", "was-folder"],
    });
    await expectAlike();
    t.equal("what the links led to", await destination.run("cat ../outside/*"), "kept\n");

    await source.run("echo .env > .gitignore; rm -r file; : > file");
    await destination.run("echo secret > file/.env");
    await t.rejects("replacing a folder that holds an ignored file", sync(client, { delete: true }), "INVALID_STATE");
    t.equal("that folder", await destination.run("cat file/.env file/a"), "secret\na\n");
    await destination.run("rm file/.env");
    await expectSync(
      client,
      "with delete",
      { sent: [".gitignore", "file"], deleted: ["file", "file/a"] },
      { delete: true },
    );
  }),
  ...inBothDirections("hard-links", async (t, { source, destination, expectSync, expectAlike }) => {
    await source.run(
      "echo one > a; echo three > b; echo old > mode; chmod 700 mode; echo old > time; touch -t 200001010000 time",
    );
    await destination.run(
      "echo old > ../store; for name in a b mode time; do ln ../store $name; done; cp -p a ../before",
    );
    await expectSync(await t.client(), "the sync", { sent: ["a", "b", "mode", "time"] });
    await expectAlike();
    const outside = await destination.run("cat ../store; ls -l ../store | cut -c1-10; find ../before -newer ../store");
    t.equal("the link outside", outside, "old\n-rw-r--r--\n");
  }),
  ...inBothDirections("a-repository-only-at-the-destination", async (t, { source, destination, expectSync }) => {
    await source.run("echo .env > .gitignore");
    await destination.run("mkdir -p lib/.git; : > lib/.env; : > lib/old");
    await expectSync(await t.client(), "the sync", { sent: [".gitignore"], deleted: ["lib/old"] }, { delete: true });
  }),
  ...inBothDirections("delete", async (t, { source, destination, expectSync, direction }) => {
    const client = await t.client();
    await source.run("printf '.env\\nbuild/\\n' > .gitignore; mkdir both; : > both/kept; mkfifo fifo");
    await destination.run(`mkdir -p .git both build gone/deep half/deep own ../outside; : > ../outside/file
      for file in .env .git/HEAD both/old both/x.keep build/out fifo gone/deep/x half/old half/deep/.env own/cache own/old; do : > $file; done
      echo cache > own/.gitignore; ln -s ../outside link`);
    const options = { delete: true, exclude: ["*.keep"] };
    const deleted = ["both/old", "gone", "gone/deep", "gone/deep/x", "half/old", "link", "own/old"];
    const wanted = { sent: [".gitignore", "both/kept"], deleted, skipped: ["fifo"] };
    await expectSync(client, "a dry run", wanted, { ...options, dryRun: true });
    await expectSync(client, "the sync", wanted, options);
    await expectSync(client, "the next", { skipped: ["fifo"] }, options);
    const left = await destination.names();
    t.equal(
      "what is left",
      left.join(" "),
      ".env .git .git/HEAD .gitignore both both/kept both/x.keep build build/out fifo half half/deep half/deep/.env own own/.gitignore own/cache",
    );
    await destination.run("test -e ../outside/file");
    const ofNothing = client.invoke("files.sync", [`${source.path}/typo`, destination.path], {
      direction,
      delete: true,
    });
    await t.rejects("a missing source", ofNothing, "NOT_FOUND");
    t.equal("what is left after that", await destination.names(), left);
  }),
  ...inBothDirections("ignored-at-the-destination", async (t, { source, destination, expectSync }) => {
    await source.run("mkdir -p cache/deep; : > cache/deep/new");
    await destination.run("echo /cache > .gitignore; mkdir -p cache/deep; : > cache/deep/own; : > old");
    await expectSync(await t.client(), "the sync", { sent: ["cache/deep/new"], deleted: ["old"] }, { delete: true });
  }),
  ...inBothDirections("tops", async (t, { source, destination, direction }) => {
    const client = await t.client();
    const sync = (from: string, to: string, options = {}) =>
      client.invoke("files.sync", [source.path + from, destination.path + to], { direction, ...options });
    await source.run("mkdir -m 750 d; echo x > d/file; echo '*' > .gitignore; ln -s d link");
    await destination.run("mkdir -m 711 there; echo kept > ../outside; ln -s ../outside planted");
    const plain = { gitignore: false };
    expectResult(t, "into a missing folder", await sync("/d/", "/new/deep"), { sent: ["file"] });
    expectResult(t, "from a link, into a folder", await sync("/link", "/there/", plain), { sent: ["file"] });
    const modes = await destination.run("ls -ld new/deep there | cut -c1-10");
    t.equal("the modes of the tops", modes, "drwxr-x---\ndrwx--x--x\n");
    expectResult(t, "a file into a folder", await sync("/d/file", ""), { sent: ["file"], bytes: 2 });
    expectResult(t, "that file again", await sync("/d/file", "", { delete: true }), {});
    expectResult(t, "a file by another name", await sync("/d/file", "/made/name"), { sent: ["file"] });
    expectResult(t, "a file into a missing folder", await sync("/d/file", "/slash/"), { sent: ["file"] });
    t.like("a file over a link", await sync("/d/file", "/planted"), { sent: ["file"] });
    const contents = await destination.run("cat new/deep/file there/file file made/name slash/file planted ../outside");
    t.equal("the files", contents, `${"x\n".repeat(6)}kept\n`);
    await t.rejects("a folder over a file", sync("/d", "/file"), "ALREADY_EXISTS");
    await destination.run("mkfifo fifo");
    await t.rejects("a file over a FIFO", sync("/d/file", "/fifo"), "ALREADY_EXISTS");
    // A faulty client may take the empty path for its working directory or the workspace, so this one is a dry run.
    const toNowhere = client.invoke("files.sync", [`${source.path}/d`, ""], { direction, dryRun: true });
    await t.rejects("an empty path", toNowhere, "INVALID_ARGUMENT");
  }),
  ...inBothDirections("names-and-pages", async (t, { source, destination, sync, expectSync }) => {
    const client = await t.client();
    await source.run(`odd=$(printf 'a\\377'); mkdir "$odd" many; echo x > "$odd/$odd"; ln -s "$odd" link
      stem=$(printf %0200d 0); i=1000; while [ $i -lt 3600 ]; do : > many/$stem$i; i=$((i + 1)); done`);
    const { sent } = await sync(client);
    t.equal("what was sent", [sent.length, sent[0]], [2602, "a\ufffd/a\ufffd"]);
    t.equal("the odd file", await destination.run(`cat "link/$(printf 'a\\377')"`), "x\n");
    await expectSync(client, "the next sync", {}, { delete: true });
  }),
  ...inBothDirections("through-cuts", async (t, { source, destination, expectSync, expectAlike }) => {
    const proxy = await t.proxy();
    const client = await t.client({ target: proxy.target });
    await source.run("mkdir was-file; echo a > was-file/a; echo same > same; head -c 3000000 /dev/urandom > large");
    await destination.run("echo same > same; touch -t 200001010000 same; : > was-file; : > old");
    const losses = new Map([
      ["Scan", 2],
      ["Checksum", 1],
      ["Batch", 2],
      ["Write", 1],
    ]);
    proxy.onCall = async (call) => {
      const left = losses.get(call.method) ?? 0;
      if (left === 0) return call.forward();
      losses.set(call.method, left - 1);
      await call.forwardAndDropReply();
      proxy.cut();
    };
    const wanted = { sent: ["large", "was-file/a"], updated: ["same", "was-file"], deleted: ["old", "was-file"] };
    await expectSync(client, "the sync", wanted, { delete: true });
    t.equal("the losses still to come", [losses.get("Scan"), losses.get("Checksum")], [0, 0]);
    await expectAlike();
  }),
  ...inBothDirections("files-vanish", async (t, { source, destination, expectSync }) => {
    const proxy = await t.proxy();
    const client = await t.client({ target: proxy.target });
    await source.run("for name in same small stays; do echo x > $name; done; head -c 600000 /dev/zero > large");
    await destination.run("echo x > same; touch -t 200001010000 same");
    // The checksum comes after the scan, and before anything is sent.
    proxy.onCall = async (call) => {
      if (call.method === "Checksum") await source.run("rm -f small large");
      return call.forward();
    };
    await expectSync(client, "the sync", { sent: ["stays"], updated: ["same"], bytes: 2 });
    t.equal("the destination", await destination.names(), ["same", "stays"]);
  }),
  {
    name: "client/sync/in/read-only-as-a-user",
    rules: ["26.1", "26.2"],
    needs: ["files.sync", "user"],
    async run(t) {
      const { source, destination, sync, expectSync, expectAlike } = await treesFor(t, "in");
      const client = await t.client();
      const options = { user: UNKNOWN_USER, delete: true };
      await destination.run("chown 61234 .");
      const change = (script: string) => source.run(`chmod -R u+w .; ${script}; chmod -R a-w ./*`);
      await change("mkdir -p store/old; echo one > store/file; : > store/old/file");
      await sync(client, options);
      await change("echo second > store/file; rm -r store/old; mkdir store/new; : > store/new/file");
      const wanted = { sent: ["store/file", "store/new/file"], updated: ["store/new"] };
      await expectSync(client, "the second sync", { ...wanted, deleted: ["store/old", "store/old/file"] }, options);
      await expectAlike();
      t.equal("the owners", await destination.run("find store ! -user 61234"), "");
    },
  },
  {
    name: "client/sync/out/unreadable-source",
    rules: ["26.2"],
    needs: ["files.sync", "user"],
    async run(t) {
      const { source, destination, sync } = await treesFor(t, "out");
      await source.run("mkdir -m 700 closed; : > closed/file");
      await destination.run("mkdir closed; : > closed/file; : > old");
      await t.rejects("the sync", sync(await t.client(), { user: "61234", delete: true }), "PERMISSION_DENIED");
      t.equal("the destination", await destination.names(), ["closed", "closed/file", "old"]);
    },
  },
];
