// Checks a client's methods for finding, globbing and editing files, including lost replies and a backend that returns
// paths which the glob does not match.
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { FindResponseSchema, InfoResponseSchema } from "@guestwire/protocol";
import { expectContent } from "../../cases/support/files.ts";
import { UNKNOWN_USER } from "../../cases/support/users.ts";
import { base64, type ClientCase, type ClientContext } from "../context.ts";
import { forwardEdited } from "../forging.ts";

const DIST = "mkdir -p dist/sub; for f in a.whl b.whl .c.whl d.txt sub/a.whl; do printf $f > dist/$f; done";

type Versioned = { version: string; size: number; replaced?: number };

export const findAndEditCases: ClientCase[] = [
  {
    name: "client/find/tour",
    rules: ["24.1", "24.2", "24.5", "24.6", "24.13"],
    needs: ["files.find"],
    async run(t) {
      const client = await t.client();
      await t.run(`${DIST}; ln -s dist link; ln -s nowhere dangling; ln -s loop loop`);
      const find = async (options: object): Promise<string[]> =>
        (await client.invoke<{ path: string }[]>("files.find", [t.dir], options)).map(({ path }) => path);
      t.equal("every page", await find({ glob: ["*.whl"], exclude: [".*"], pageSize: 1 }), [
        "dist/a.whl",
        "dist/b.whl",
        "dist/sub/a.whl",
      ]);
      t.equal("by depth and type", await find({ depth: 1, type: "directory" }), ["dist"]);
      t.like("a description", await client.invoke("files.find", [t.dir], { glob: ["d.txt"] }), [
        { path: "dist/d.txt", name: "d.txt", type: "file", size: 5 },
      ]);
      await t.rejects("a missing folder", client.invoke("files.find", [`${t.dir}/no`]), "NOT_FOUND");
      t.equal("a glob", await client.invoke("files.glob", [`${t.dir}/l*/*.whl`]), [
        `${t.dir}/link/a.whl`,
        `${t.dir}/link/b.whl`,
      ]);
      t.equal("one with no match", await client.invoke("files.glob", [`${t.dir}/*.no`]), []);
      t.equal(
        "realpath",
        await client.invoke("files.realpath", [`${t.dir}/link/sub/..`]),
        (await t.run("cd dist; pwd -P")).trimEnd(),
      );

      const exists = (name: string, options?: object) => client.invoke("files.exists", [`${t.dir}/${name}`], options);
      const answers = [
        exists("link"),
        exists("no"),
        exists("dist/d.txt/x"),
        exists("dangling"),
        exists("dangling", { follow: false }),
      ];
      t.equal("what exists", await Promise.all(answers), [true, false, false, false, true]);
      await t.rejects("a loop of links", exists("loop"), { errno: "ELOOP" });
    },
  },
  {
    name: "client/find/with-few-rights",
    rules: ["24.3", "24.13"],
    needs: ["files.find", "user"],
    async run(t) {
      const client = await t.client();
      await t.run("mkdir closed open; : > closed/a; : > open/b; chmod 700 closed; chmod 755 open");
      const options = { user: UNKNOWN_USER };
      await t.rejects("exists", client.invoke("files.exists", [`${t.dir}/closed/a`], options), "PERMISSION_DENIED");
      t.like("find", await client.invoke("files.find", [t.dir], { ...options, glob: ["?"] }), [
        { path: "closed", errno: "EACCES" },
        { path: "open/b" },
      ]);
      t.equal("glob", await client.invoke("files.glob", [`${t.dir}/*/*`], options), [`${t.dir}/open/b`]);
      const copy = client.invoke("files.copyOut", [`${t.dir}/*/*`, await hostFolder(t)], { ...options, glob: true });
      await t.rejects("a copy that could miss files", copy, { code: "PERMISSION_DENIED", errno: "EACCES" });
    },
  },
  {
    name: "client/find/through-cuts-and-empty-pages",
    rules: ["24.2"],
    needs: ["files.find"],
    async run(t) {
      await t.run("mkdir a b c d");
      const proxy = await t.proxy();
      let calls = 0;
      proxy.onCall = async (call) => {
        if (call.method !== "Find") return call.forward();
        if (calls++ === 1) return call.forwardAndDropReply().then(() => proxy.cut());
        return forwardEdited(call, FindResponseSchema, (page) => {
          page.entries = page.entries.filter(({ path }) => path !== "c");
        });
      };
      const client = await t.client({ target: proxy.target });
      t.like(
        "the entries",
        await client.invoke("files.find", [t.dir], { pageSize: 1 }),
        ["a", "b", "d"].map((path) => ({ path })),
      );
    },
  },
  {
    name: "client/find/copy-out",
    rules: ["24.5", "24.14"],
    needs: ["files.find"],
    async run(t) {
      const client = await t.client();
      await t.run(`${DIST}; ln -s d.txt dist/e.whl`);
      const folder = await hostFolder(t);
      const copy = (pattern: string, to = folder, options = {}) =>
        client.invoke("files.copyOut", [`${t.dir}/dist/${pattern}`, to], { glob: true, ...options });
      await t.rejects("no match", copy("*.no"), "NOT_FOUND");
      await t.rejects("several, to no folder", copy("*.whl", join(folder, "new")), "INVALID_ARGUMENT");
      await t.rejects("two of one name", copy("**/a.whl"), "INVALID_ARGUMENT");
      await t.rejects("a folder, without recursive", copy("*"), "INVALID_ARGUMENT");
      t.equal("what those left", await readdir(folder), []);

      await symlink("../outside", join(folder, "a.whl"));
      await copy("*.whl");
      await copy("s*", folder, { recursive: true });
      const names = ["a.whl", "b.whl", "e.whl", "sub", "sub/a.whl"];
      t.equal("the copies", (await readdir(folder, { recursive: true })).sort(), names);
      const contents = await Promise.all(
        ["a.whl", "e.whl", "sub/a.whl"].map((name) => readFile(join(folder, name), "utf8")),
      );
      t.equal("their contents", contents, ["a.whl", "d.txt", "sub/a.whl"]);
      t.equal("whether a link was written through", existsSync(join(folder, "../outside")), false);
    },
  },
  {
    name: "client/find/copy-out-from-a-liar",
    rules: ["24.14"],
    needs: ["files.find"],
    async run(t) {
      await t.run(DIST);
      const proxy = await t.proxy();
      let lie = "";
      proxy.onCall = (call) =>
        call.method === "Find"
          ? forwardEdited(call, FindResponseSchema, ({ entries }) => {
              for (const entry of entries) entry.path = `${t.dir}/dist/${lie}`;
              entries.splice(1);
            })
          : call.forward();
      const client = await t.client({ target: proxy.target });
      const folder = await hostFolder(t);
      for (lie of ["d.txt", ".c.whl", "..", "sub/.", "a.whl/"]) {
        const copy = client.invoke("files.copyOut", [`${t.dir}/dist/*.whl`, folder], { glob: true, recursive: true });
        await t.rejects(`a match called ${lie}`, copy, "PROTOCOL_ERROR");
      }
      t.equal("what was written", await readdir(folder), []);
    },
  },
  {
    name: "client/edit/tour",
    rules: ["24.7", "24.8", "24.9", "24.10", "24.11"],
    needs: ["files.edit"],
    async run(t) {
      const client = await t.client();
      const path = `${t.dir}/file`;
      const write = (text: string, options?: object) =>
        client.invoke<Versioned>("files.write", [path, { base64: base64(text) }], options);
      const edit = (options: object) => client.invoke<Versioned>("files.edit", [path], options);
      const first = await write("é a\r\n");
      const second = await write("b a", { append: true, ifVersion: first.version });
      t.like("stat", await client.invoke("files.stat", [path]), { version: second.version, size: 9 });
      await t.rejects("a write of an old version", write("", { ifVersion: first.version }), "INVALID_STATE");
      await t.rejects("an edit of one", edit({ old: "b", new: "", ifVersion: first.version }), "INVALID_STATE");
      await t.rejects("several matches", edit({ old: "a", new: "" }), { code: "INVALID_STATE", field: "old" });
      const third = await edit({ old: "é", new: "", ifVersion: second.version });
      t.like("an edit of all", await edit({ old: "a", new: "ü", all: true, ifVersion: third.version }), {
        replaced: 2,
        size: 9,
      });
      await expectContent(t, "file", " ü\r\nb ü");
    },
  },
  {
    name: "client/edit/lost-replies",
    rules: ["24.12"],
    needs: ["files.edit"],
    async run(t) {
      const proxy = await t.proxy();
      let dropsNext = false;
      proxy.onCall = async (call) => {
        if (!dropsNext || !["Write", "Edit"].includes(call.method)) return call.forward();
        dropsNext = false;
        await call.forwardAndDropReply();
        proxy.cut();
      };
      const client = await t.client({ target: proxy.target });
      const path = `${t.dir}/file`;
      const lose = (method: string, args: unknown[], options: object): Promise<Versioned> => {
        dropsNext = true;
        return client.invoke(method, [path, ...args], options);
      };
      await t.run("printf a > file");
      // A client may send a repeat in smaller pieces.
      const large = "x".repeat(900_000);
      const appended = await lose("files.write", [{ base64: base64(large) }], { append: true });
      const edited = await lose("files.edit", [], { old: "a", new: "ab", ifVersion: appended.version });
      t.like("the edit's answer", edited, { replaced: 1, size: 900_002 });
      await lose("files.edit", [], { old: "b", new: "bc" });
      await expectContent(t, "file", `abc${large}`);
      const { version } = await client.invoke<Versioned>("files.stat", [path]);
      await lose("files.write", [{ base64: base64("last") }], { ifVersion: version });
      await expectContent(t, "file", "last");
    },
  },
  {
    name: "client/edit/an-older-backend",
    rules: ["24.13"],
    needs: ["files.edit"],
    async run(t) {
      const proxy = await t.proxy();
      proxy.onCall = (call) =>
        call.method === "Info"
          ? forwardEdited(call, InfoResponseSchema, (info) => {
              info.capabilities = info.capabilities.filter((name) => name !== "files.edit");
            })
          : call.forward();
      const client = await t.client({ target: proxy.target });
      await t.run("printf old > file");
      for (const options of [{ append: true }, { ifVersion: "1" }]) {
        const write = client.invoke("files.write", [`${t.dir}/file`, { base64: base64("new") }], options);
        await t.rejects(`a write with ${Object.keys(options)}`, write, {
          code: "UNSUPPORTED",
          capability: "files.edit",
        });
      }
      await expectContent(t, "file", "old");
    },
  },
  {
    name: "client/edit/only-text-is-text",
    rules: ["24.13"],
    needs: ["files"],
    async run(t) {
      const client = await t.client();
      await t.run("printf 'caf\\351!' > latin1; printf '\\357\\273\\277\\303\\251\\r\\n' > marked");
      const text = (name: string, options?: object) => client.invoke("files.readText", [`${t.dir}/${name}`], options);
      t.equal("text with a byte order mark", await text("marked"), "\ufeffé\r\n");
      await t.rejects("Latin-1", text("latin1"), "INVALID_ARGUMENT");
      await t.rejects("a range that cuts a character", text("marked", { offset: 4 }), "INVALID_ARGUMENT");
      t.equal("lossy text", await text("latin1", { lossy: true }), "caf\ufffd!");
    },
  },
];

/** An empty folder on the driver's machine, inside one that is removed with the case. */
async function hostFolder(t: ClientContext): Promise<string> {
  const folder = join(dirname(await t.hostFile("")), "out");
  await mkdir(folder);
  return folder;
}
