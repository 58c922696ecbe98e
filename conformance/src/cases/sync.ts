// Checks the backend's side of folder sync: Scan, which lists directories with their ignore rules, and Checksum. Scan
// packs each entry's status into 24 bytes, whose layout is in the schema.
import { createHash, randomUUID } from "node:crypto";
import { type Client, createClient } from "@connectrpc/connect";
import { type ScannedDirectory, SyncService } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { expectNames, filesOn } from "./support/files.ts";
import { MAKE_UNSORTABLE_NAMES, UNSORTABLE_NAMES } from "./support/names.ts";
import { UNKNOWN_USER } from "./support/users.ts";

const user = UNKNOWN_USER;

function syncCase(
  name: string,
  rules: string[],
  run: (t: Context, sync: Client<typeof SyncService>) => Promise<void>,
  needs: Case["needs"] = [],
): Case {
  return {
    name: `sync/${name}`,
    rules,
    needs: ["files.sync", ...needs],
    run: (t) => run(t, createClient(SyncService, t.own.transport)),
  };
}

const bytesOf = (...paths: string[]): Buffer[] => paths.map((path) => Buffer.from(path, "latin1"));
const textOf = (bytes: Uint8Array = new Uint8Array()): string => Buffer.from(bytes).toString("latin1");
const namesOf = (directory?: ScannedDirectory): string[] => textOf(directory?.names).split("\0").slice(0, -1);
const hexOf = (digests: Uint8Array[]): string[] => digests.map((digest) => Buffer.from(digest).toString("hex"));
const sha256 = (data: string | Buffer): string => createHash("sha256").update(data).digest("hex");

export const syncs: Case[] = [
  syncCase("scan", ["26.1"], async (t, sync) => {
    await t.run(
      `mkdir -p top/d; ln -s top way; cd top; printf abc > a; chmod 4751 a; ln -s d link; : > "$(printf '\\377')"`,
    );
    await filesOn(t.own).setAttributes({ path: `${t.dir}/top/a`, modifiedAt: { seconds: -5n, nanos: 7 } });
    const { directories, more } = await sync.scan({ path: `${t.dir}/way`, directories: bytesOf("", "/d") });
    t.equal("the names", [directories.map(namesOf), more], [[["a", "d", "link", "\xff"], []], false]);
    const statuses = Buffer.from(directories[0]?.statuses ?? []);
    t.equal("the length of the statuses", statuses.length, 4 * 24);
    t.equal(
      "the size, time, mode and flags of the file",
      [statuses.readBigUInt64LE(0), statuses.readBigInt64LE(8), statuses.readUInt32LE(16), statuses.readUInt32LE(20)],
      [3n, -5n, 7, 0o104751 | (2 << 16)],
    );
    t.equal("the flags of a file whose time was never set", statuses.readUInt16LE(3 * 24 + 22), 0);
    t.equal("the link", directories[0]?.linkTargets.map(textOf), ["d"]);
    await t.run("ln top/a other");
    const [again] = (await sync.scan({ path: `${t.dir}/top`, directories: bytesOf("") })).directories;
    t.equal("the flags of a file with another hard link", Buffer.from(again?.statuses ?? []).readUInt16LE(22), 2 | 4);
  }),
  syncCase("scan-every-type", ["26.1"], async (t, sync) => {
    await t.run("mkdir -m 750 a; ln -s nowhere b; mkfifo -m 600 c; ln -s a d; : > a/.hidden");
    const scan = async () => (await sync.scan({ path: t.dir, directories: bytesOf("") })).directories[0];
    const top = await scan();
    const statuses = Buffer.from(top?.statuses ?? []);
    const modes = namesOf(top).map((_, index) => statuses.readUInt16LE(index * 24 + 20).toString(8));
    t.equal("the modes of a directory, a link, a FIFO and a link", modes, ["40750", "120777", "10600", "120777"]);
    t.equal("the links' targets", top?.linkTargets.map(textOf), ["nowhere", "a"]);
    await t.run("rm b c");
    t.equal("the names a moment later", namesOf(await scan()), ["a", "d"]);
    const many = await sync.scan({ path: t.dir, directories: bytesOf(...new Array(1024).fill("/a")) });
    t.equal("the first of 1,024 directories", namesOf(many.directories[0]), [".hidden"]);
  }),
  syncCase("scan-after", ["26.1", "26.2"], async (t, sync) => {
    await t.run(`mkdir a b; : > b/0; cd a; ${MAKE_UNSORTABLE_NAMES}`);
    // "C" does not exist, as if it had been removed since the previous page.
    for (const after of ["", "9", "C", "\xfe"]) {
      const { directories, more } = await sync.scan({
        path: t.dir,
        directories: bytesOf("/a", "/b"),
        after: Buffer.from(after, "latin1"),
      });
      const wanted = [UNSORTABLE_NAMES.filter((name) => name > after), ["0"]].slice(0, Math.max(directories.length, 1));
      const found = directories.map(namesOf);
      if (more) wanted.at(-1)?.splice(found.at(-1)?.length ?? 0);
      t.equal(`the names after ${JSON.stringify(after)}`, found, wanted);
    }
  }),
  syncCase("scan-failures", ["26.1", "26.2"], async (t, sync) => {
    await t.run("mkdir d; : > d/file; ln -s d link");
    const { directories } = await sync.scan({ path: t.dir, directories: bytesOf("/gone", "/d/file", "/link", "/d") });
    const [gone, file, link, good] = directories.map(({ failure }) => failure?.detail?.errno);
    t.equal("the failures", [gone, file, good], ["ENOENT", "ENOTDIR", undefined]);
    t.match("the failure of a link", link ?? "", /^(ENOTDIR|ELOOP)$/);
    t.equal("the directory after them", namesOf(directories[3]), ["file"]);
    for (const paths of [[], ["d"], ["/d/"], ["/.."], ["/d/./x"], ["/a\0"], new Array(1025).fill("")]) {
      const request = { path: t.dir, directories: bytesOf(...paths) };
      await t.rejects(`the paths ${paths.slice(0, 2)}`, sync.scan(request), "INVALID_ARGUMENT");
    }
  }),
  syncCase("scan-pages", ["26.2"], async (t, sync) => {
    const stem = "n".repeat(200);
    await t.run(`mkdir a b; : > b/last; i=1000; while [ $i -lt 7000 ]; do : > a/$1$i; i=$((i + 1)); done`, stem);
    const seen: string[][] = [[], []];
    for (let done = 0, after = ""; done < 2; ) {
      const request = { path: t.dir, directories: bytesOf("/a", "/b").slice(done), after: Buffer.from(after) };
      const { directories, more } = await sync.scan(request);
      t.between("the directories in an answer", directories.length, 1, 2 - done);
      for (const [index, directory] of directories.entries()) seen[done + index]?.push(...namesOf(directory));
      done += directories.length - Number(more);
      after = more ? (namesOf(directories.at(-1)).at(-1) ?? t.fail("a page with more", "an entry", "none")) : "";
    }
    t.equal("the names", seen, [Array.from({ length: 6000 }, (_, index) => `${stem}${1000 + index}`), ["last"]]);
  }),
  syncCase("rules", ["26.3"], async (t, sync) => {
    await t.run(`mkdir -p .git/info .git/worktrees/w a/top/linked a/top/tree a/top/large
      echo excluded > .git/info/exclude; printf '\\357\\273\\277root' > .gitignore; printf own > a/top/.gitignore
      ln -s ../.gitignore a/top/linked/.gitignore; head -c 262145 /dev/zero > a/top/large/.gitignore
      echo 'gitdir: ../../../.git/worktrees/w' > a/top/tree/.git; echo ../.. > .git/worktrees/w/commondir`);
    const request = { path: `${t.dir}/a/top`, directories: bytesOf("", "/linked", "/tree", "/large") };
    const { directories, parents } = await sync.scan({ ...request, withRules: true });
    const linesOf = (rules: Uint8Array): string[] => textOf(rules).split("\n").filter(Boolean);
    t.equal(
      "the parents",
      parents.map(({ rules, child }) => `${textOf(child)}: ${linesOf(rules)}`),
      ["a: excluded,root", "top: "],
    );
    t.equal(
      "the rules",
      directories.map(({ rules, isRepository, failure }) => failure?.detail?.errno ?? [linesOf(rules), isRepository]),
      [[["own"], false], [[], false], [["excluded"], true], "EFBIG"],
    );
    const plain = await sync.scan(request);
    t.equal("unasked", [plain.parents, plain.directories.map(({ rules }) => rules.length)], [[], [0, 0, 0, 0]]);
  }),
  syncCase("rules-of-a-root", ["26.3"], async (t, sync) => {
    await t.run(`mkdir -p repo/.git/info repo/full; ln -s repo/full way; cd repo; printf excluded > .git/info/exclude
      printf 'own\\r\\n' > .gitignore; head -c 262144 /dev/zero | tr '\\000' x > full/.gitignore`);
    const request = { path: `${t.dir}/repo`, directories: bytesOf(""), withRules: true };
    const root = await sync.scan(request);
    t.match(
      "the rules, where info/exclude has no last newline",
      root.directories[0]?.rules ?? "",
      /^excluded\n+own\r?\n+$/,
    );
    t.like("the root", root, { parents: [], directories: [{ isRepository: true }] });
    t.like("its rules on a later page", await sync.scan({ ...request, after: Buffer.from(".git") }), {
      directories: [{ rules: "" }],
    });
    const { directories, parents } = await sync.scan({ ...request, path: `${t.dir}/way` });
    t.equal("the length of rules of exactly 256 KiB", textOf(directories[0]?.rules).trim().length, 262_144);
    t.like("the parents of a top that is a link", parents, [{ child: "full" }]);
  }),
  syncCase("checksum-is-fresh", ["26.4"], async (t, sync) => {
    const digest = async () => hexOf((await sync.checksum({ path: t.dir, files: bytesOf("/d/\xff") })).digests);
    const file = `"d/$(printf '\\377')"`;
    await t.run(`mkdir d; printf one > ${file}; touch -r ${file} stamp`);
    t.equal("the digest", await digest(), [sha256("one")]);
    await t.run(`printf two 1<> ${file}; touch -r stamp ${file}`);
    t.equal("the digest after a change that kept the size and time", await digest(), [sha256("two")]);
    for (const paths of [[], ["stamp"], ["/d/../stamp"], ["//stamp"], new Array(1025).fill("/stamp")])
      await t.rejects(
        `the paths ${paths.slice(0, 2)}`,
        sync.checksum({ path: t.dir, files: bytesOf(...paths) }),
        "INVALID_ARGUMENT",
      );
  }),
  syncCase("checksum", ["26.4"], async (t, sync) => {
    await t.run("printf abc > small; : > empty; head -c 700000 /dev/zero > large; ln -s small link; mkfifo fifo");
    const files = bytesOf("/small", "/empty", "/large", "/link", "/fifo", "/gone", "");
    const digests: Uint8Array[] = [];
    while (digests.length < files.length) {
      const answer = await sync.checksum({ path: t.dir, files: files.slice(digests.length) });
      t.ok("an answer has a digest", answer.digests.length > 0);
      digests.push(...answer.digests);
    }
    t.equal("the digests", hexOf(digests), [sha256("abc"), sha256(""), sha256(Buffer.alloc(700_000)), "", "", "", ""]);
    const top = await sync.checksum({ path: `${t.dir}/link`, files: bytesOf("") });
    t.equal("the digest of a link at the top", hexOf(top.digests), [sha256("abc")]);
  }),
  syncCase(
    "user",
    ["26.2", "26.4"],
    async (t, sync) => {
      await t.run(`mkdir -m 700 closed; mkdir -m 744 unsearchable; mkdir -m 755 hidden-rules; : > unsearchable/file
        umask 77; echo secret > secret; echo .env > hidden-rules/.gitignore`);
      const directories = bytesOf("/closed", "/unsearchable", "/hidden-rules");
      const scanned = await sync.scan({ path: t.dir, user, directories, withRules: true });
      const failures = scanned.directories.map(({ failure }) => failure?.detail?.errno);
      t.equal("the failures", failures, ["EACCES", "EACCES", "EACCES"]);
      const { digests } = await sync.checksum({ path: t.dir, user, files: bytesOf("/secret") });
      t.equal("the digest of another's file", hexOf(digests), [""]);
    },
    ["user"],
  ),
  syncCase("remove-in-a-batch", ["26.5"], async (t) => {
    await t.run("mkdir empty full; : > file; : > full/kept");
    const calls = ["file", "empty", "full"].map((name) => ({
      kind: { case: "remove" as const, value: { path: `${t.dir}/${name}`, id: randomUUID() } },
    }));
    for (const attempt of ["the batch", "its repeat"]) {
      const { results } = await filesOn(t.own).batch({ calls });
      const errnos = results.map(({ kind }) => (kind.case === "failure" ? kind.value.detail?.errno : ""));
      t.equal(attempt, errnos, ["", "", "ENOTEMPTY"]);
      if (attempt === "the batch") await t.run("test ! -e file && : > file");
    }
    await expectNames(t, "file", "full");
  }),
];
