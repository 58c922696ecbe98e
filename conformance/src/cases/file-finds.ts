// Checks Find (its order, globs, pages and permissions), its `expand` mode, and RealPath.
import type { MessageInitShape } from "@bufbuild/protobuf";
import { FileType, type FindRequestSchema, type FoundFile } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { crash, repeated } from "./support/crash.ts";
import { type FileClient, fileCase } from "./support/files.ts";
import { latin1Of, MAKE_UNSORTABLE_NAMES, UNSORTABLE_NAMES } from "./support/names.ts";
import { relativePath } from "./support/paths.ts";
import { UNKNOWN_USER } from "./support/users.ts";

type Request = Omit<MessageInitShape<typeof FindRequestSchema>, `$${string}`>;

/**
 * A sample tree. "a.b" tests the order: it comes before "a/b" when whole paths are sorted, but after it in a directory
 * walk.
 */
const TREE = `mkdir -p a/b .git node_modules/x empty; ln -s a link; ln -s . loop
  for f in a.b top.ts .env a/one.ts a/b/two.ts a/b/two.js .git/h.ts node_modules/x/i.ts; do printf x > $f; done`;
const ALL = `.env .git .git/h.ts a a/b a/b/two.js a/b/two.ts a/one.ts a.b empty link loop
  node_modules node_modules/x node_modules/x/i.ts top.ts`.split(/\s+/);

const findCase: typeof fileCase = (name, rules, run, needs = []) =>
  fileCase(name, rules, run, ["files.find", ...needs]);

export const fileFinds: Case[] = [
  findCase("find", ["24.1"], async (t, files, at) => {
    await t.run(TREE);
    const expect = async (request: Request, wanted: string): Promise<void> =>
      t.equal(
        `what ${JSON.stringify(request)} finds`,
        (await pathsOf(files, { path: t.dir, ...request })).join(" "),
        wanted,
      );
    await expect({}, ALL.join(" "));
    await expect({ globs: ["*.ts"], excludes: ["node_modules", ".*"] }, "a/b/two.ts a/one.ts top.ts");
    await expect({ globs: ["a/*.ts", "./*.ts"] }, "a/one.ts top.ts");
    await expect({ globs: ["a/**/t[u-x]?.{js,ts}"], excludes: ["a/b/*.js"] }, "a/b/two.ts");
    await expect({ globs: ["*.ts"], depth: 2 }, ".git/h.ts a/one.ts top.ts");
    await expect({ globs: ["*b/"] }, "a/b");
    await expect({ type: FileType.DIRECTORY, depth: 1 }, ".git a empty node_modules");
    await expect({ path: at("link"), type: FileType.FILE }, "b/two.js b/two.ts one.ts");
    t.like("the descriptions", await findAll(files, { path: t.dir, globs: ["one.ts", "link"] }), [
      { file: { name: "one.ts", type: FileType.FILE, size: 1n }, errno: "" },
      { file: { name: "link", type: FileType.SYMLINK, linkTarget: "a" } },
    ]);
    await t.rejects("a missing directory", files.find({ path: at("no") }), { code: "NOT_FOUND", path: at("no") });
    await t.rejects("a file", files.find({ path: at("top.ts") }), { errno: "ENOTDIR" });
  }),
  findCase("glob-syntax", ["24.1", "24.4"], async (t, files, at) => {
    await t.run(
      "mkdir -p '[d]/s/s' && cd '[d]' && : > 'a+(b)' && : > '[u' && : > '{u' && : > Ab && : > ab && : > s/ab && : > s/s/ab && ln -s s to",
    );
    const finds: [Request, string][] = [
      [{ globs: ["a+(b)", "a."] }, "a+(b)"],
      [{ globs: ["[u", "{u"] }, "[u {u"],
      [{ globs: ["[!a-z]b"] }, "Ab"],
      [{ globs: ["b", "a"] }, ""],
      [{ globs: ["/ab"] }, "ab"],
      [{ globs: ["s/*b", "s?ab"] }, "s/ab"],
      [{ globs: ["s/**/ab"] }, "s/ab s/s/ab"],
      [{ globs: ["s/**"] }, "s/ab s/s s/s/ab"],
      [{ globs: ["ab", "a?", "{ab,ab}"], depth: 1 }, "ab"],
      [{ globs: ["ab"], excludes: ["s/s", "ab/"] }, "ab s/ab"],
      [{ type: FileType.SYMLINK }, "to"],
    ];
    // Without `expand`, the brackets in the path are a name like any other.
    for (const [request, wanted] of finds)
      t.equal(
        `what ${JSON.stringify(request)} finds`,
        (await pathsOf(files, { path: at("[d]"), ...request })).join(" "),
        wanted,
      );
    const globs = Array.from({ length: 1024 }, (_, index) => `x${index}`);
    await files.find({ path: t.dir, globs });
    await t.rejects("1,025 globs", files.find({ path: t.dir, globs: [...globs, "y"] }), "INVALID_ARGUMENT");
    await t.rejects("an empty exclude", files.find({ path: t.dir, excludes: [""] }), {
      code: "INVALID_ARGUMENT",
      field: "excludes",
    });
  }),
  findCase("find-in-byte-order", ["24.1", "24.2"], async (t, files) => {
    await t.run(MAKE_UNSORTABLE_NAMES);
    for (const pageSize of [0, 1]) {
      const found = await findAll(files, { path: t.dir, pageSize });
      t.equal(
        `the paths, in pages of ${pageSize}`,
        found.map(({ path, pathBytes }) => latin1Of(path, pathBytes)),
        UNSORTABLE_NAMES,
      );
    }
  }),
  findCase("find-in-pages", ["24.2"], async (t, files) => {
    await t.run(TREE);
    for (const pageSize of [1, 2, 5])
      t.equal(`pages of ${pageSize}`, await pathsOf(files, { path: t.dir, pageSize }), ALL);
    const first = await files.find({ path: t.dir, pageSize: 6 });
    t.between("the entries of a page", first.entries.length, 0, 6);
    const rest = { path: t.dir, pageToken: first.nextPageToken };
    t.equal("the same pages again", await pathsOf(files, rest), ALL.slice(first.entries.length));
    await t.run("rm -r a; ln -s node_modules a");
    const isKept = (path: string): boolean => !/^a(\/|$)/.test(path);
    t.equal(
      "the rest, once a link has replaced a directory",
      await pathsOf(files, rest),
      ALL.slice(first.entries.length).filter(isKept),
    );
    await t.rejects("a made-up token", files.find({ path: t.dir, pageToken: "?" }), { field: "page_token" });
  }),
  findCase("find-in-a-large-directory", ["24.2"], async (t, files) => {
    await t.run("mkdir -p d/1500 e; i=1000; while [ $i -lt 2200 ]; do : > d/$i.x; i=$((i + 1)); done; : > d/1500/in");
    const names = Array.from({ length: 1200 }, (_, index) => `d/${1000 + index}.x`);
    const wanted = ["d", ...names.toSpliced(500, 0, "d/1500", "d/1500/in"), "e"];
    t.equal("the paths", await pathsOf(files, { path: t.dir, pageSize: 251 }), wanted);
  }),
  {
    ...findCase(
      "find-after-a-crash",
      ["24.2"],
      async (t, files) => {
        await t.run(TREE);
        const first = await files.find({ path: t.dir, pageSize: 6 });
        await crash(t);
        const rest = await repeated(t, () => pathsOf(files, { path: t.dir, pageToken: first.nextPageToken }));
        t.equal("the rest", rest, ALL.slice(first.entries.length));
      },
      ["outlive"],
    ),
    exclusive: true,
  },
  findCase(
    "find-with-few-rights",
    ["24.3", "17.13"],
    async (t, files, at) => {
      for (const [name, mode] of [
        ["closed", 0o700],
        ["listed", 0o744],
        ["open", 0o755],
        ["passed", 0o711],
      ] as const) {
        await files.write({ path: at(`${name}/f.x`), createParents: true, user: "0" });
        await files.setAttributes({ path: at(name), mode, user: "0" });
      }
      const user = UNKNOWN_USER;
      const seen = async (request: Request): Promise<string[]> =>
        (await findAll(files, { ...request, user })).map(({ path, errno }) =>
          `${path.replace(at(""), "")} ${errno}`.trim(),
        );
      const wanted = ["closed EACCES", "listed EACCES", "open/f.x", "passed EACCES"];
      t.equal("the entries", await seen({ path: t.dir, globs: ["*.x"], pageSize: 1 }), wanted);
      t.equal("those of a glob that needs no other", await seen({ path: t.dir, globs: ["open/*"] }), ["open/f.x"]);
      t.equal("an expansion", await seen({ path: at("*/*.x"), expand: true }), wanted);
      t.equal("one that needs no listing", await seen({ path: at("p*/f.x"), expand: true }), ["passed/f.x"]);
      await t.rejects("a closed directory", files.find({ path: at("closed"), user }), "PERMISSION_DENIED");
    },
    ["user"],
  ),
  findCase("find-any-name-and-glob", ["24.4"], async (t, files) => {
    await t.run(`: > "$(printf 'caf\\351')"; : > "$1"; : > "$2"; : > '[x]'`, "café", "a".repeat(250));
    t.like("names of four characters", await findAll(files, { path: t.dir, globs: ["caf?"] }), [
      { path: "café", pathBytes: "" },
      { path: "caf\ufffd", pathBytes: Buffer.from("caf\xe9", "latin1") },
    ]);
    t.equal("plain brackets", await pathsOf(files, { path: t.dir, globs: ["\\[x]"] }), ["[x]"]);
    const costly = pathsOf(files, { path: t.dir, globs: [`${"*a".repeat(60)}b`] });
    t.equal("what a costly glob finds", await t.within("a costly glob", costly), []);
    for (const glob of ["", "{a,b}".repeat(40)])
      await t.rejects("a bad glob", files.find({ path: t.dir, globs: [glob] }), {
        code: "INVALID_ARGUMENT",
        field: "globs",
      });
  }),
  findCase("expand", ["24.5"], async (t, files, at) => {
    await t.run(`${TREE}; ln -s nowhere dangling`);
    const expect = async (pattern: string, wanted: string): Promise<void> => {
      for (const pageSize of [0, 1]) {
        const paths = await pathsOf(files, { path: at(pattern), expand: true, pageSize });
        t.equal(`the expansion of ${pattern}`, paths, wanted.split(" ").filter(Boolean).map(at));
      }
    };
    await expect("*", "a a.b dangling empty link loop node_modules top.ts");
    await expect(".*", ".env .git");
    await expect("*/", "a empty link loop node_modules");
    await expect("*/one.ts", "a/one.ts link/one.ts");
    await expect("**/*.ts", "a/b/two.ts a/one.ts node_modules/x/i.ts top.ts");
    await expect("a/../{top,no}.ts", "a/../top.ts");
    await expect("a/{..,b}/t*s", "a/../top.ts a/b/two.js a/b/two.ts");
    await expect("no/*", "");
    await expect("top.ts/*", "");
    await expect("dangling", "dangling");
    await expect("?env", "");
    const relative = relativePath(t, "t*.ts");
    t.equal("that of a relative glob", await pathsOf(files, { path: relative, expand: true }), [
      relativePath(t, "top.ts"),
    ]);
    await t.rejects("globs beside it", files.find({ path: at("*"), expand: true, globs: ["*"] }), "INVALID_ARGUMENT");
    await t.rejects("a depth", files.find({ path: "*", expand: true, depth: 1 }), "INVALID_ARGUMENT");
  }),
  findCase("real-path", ["24.6"], async (t, files, at) => {
    await t.run(`mkdir -p a/b; : > a/f; : > 'a/f (deleted)'; ln -s a/b link; ln -s self self; ln -s nowhere dangling`);
    const real = (await t.run("pwd -P")).trimEnd();
    for (const name of ["f", "f (deleted)"])
      t.like("the path", await files.realPath({ path: at(`./link/../${name}`) }), { path: `${real}/a/${name}` });
    t.like("a relative path to a link", await files.realPath({ path: relativePath(t, "link//") }), {
      path: `${real}/a/b`,
    });
    await t.run(`: > "$(printf '\\377')"; ln -s "$(printf '\\377')" odd`);
    const pathBytes = Buffer.concat([Buffer.from(`${real}/`), Buffer.of(0xff)]);
    t.like("a name that is not UTF-8", await files.realPath({ path: at("odd") }), { pathBytes });
    await t.rejects("a missing name before ..", files.realPath({ path: at("missing/../a") }), "NOT_FOUND");
    await t.rejects("a dangling link", files.realPath({ path: at("dangling") }), "NOT_FOUND");
    await t.rejects("a loop", files.realPath({ path: at("self") }), { errno: "ELOOP" });
  }),
];

async function findAll(files: FileClient, request: Request): Promise<FoundFile[]> {
  const all: FoundFile[] = [];
  let { pageToken } = request;
  do {
    const page = await files.find({ ...request, pageToken });
    all.push(...page.entries);
    pageToken = page.nextPageToken;
  } while (pageToken !== "" && all.length < 10_000);
  return all;
}

async function pathsOf(files: FileClient, request: Request): Promise<string[]> {
  return (await findAll(files, request)).map(({ path }) => path);
}
