import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { FileType, FindRequestSchema } from "@guestwire/protocol";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { Budget } from "../memory/budget.ts";
import { find } from "./find.ts";
import { DirectoryReader } from "./find-directories.ts";
import { NameCache } from "./name-cache.ts";
import { PathAccess } from "./path-access.ts";

const fileSystem = vi.hoisted(() => ({ listsTypes: true }));
vi.mock("@guestwire/linux", async (original) => {
  const linux = await original();
  const directoryEntries = (bytes) =>
    linux.directoryEntries(bytes).map((entry) => (fileSystem.listsTypes ? entry : { ...entry, format: 0 }));
  return { ...linux, directoryEntries };
});
afterEach(() => {
  fileSystem.listsTypes = true;
  vi.restoreAllMocks();
});

const MiB = 1024 * 1024;
const bash = (cwd, line) =>
  execFileSync("bash", ["-ec", line], { cwd, encoding: "utf8", env: { ...process.env, LC_ALL: "C.UTF-8" } });
const pathsOf = (pages) => pages.flat().map(({ path }) => path);

function treeOf(line) {
  const folder = folderForTest();
  bash(folder, line);
  return folder;
}

async function pagesOf(folder, fields, budget = new Budget(64 * MiB)) {
  const [root, kept] = [new PathAccess("search", folder, undefined, budget), new NameCache(budget)];
  const pages = [];
  let pageToken = "";
  do {
    const page = await find(root, create(FindRequestSchema, { ...fields, pageToken }), kept);
    pages.push(page.entries);
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
  budget.fits(budget.limit, "admission");
  expect(budget.used).toBe(0);
  return pages;
}

const TREE =
  "mkdir -p a/b/c .h/b x-y; touch a/f.ts a/b/g.ts a/b/c/.i.ts .h/b/j.ts é.ts 'a b' '[z]'; ln -s a l; ln -s no d";

test.each([true, false])("patterns expand as they do in bash (types listed: %s)", async (listsTypes) => {
  fileSystem.listsTypes = listsTypes;
  const folder = treeOf(TREE);
  const patterns = String.raw`* ?.ts */* */*/* .*/b/* ./*.ts ./a/../[!a]* a/**/*.ts a/**/.*.ts */b/ {a,l}/*.{ts,js}
    \[* [[]z] *[-\ ]* /pro?/versio[n] a//b/* **/c`.split(/(?<!\\)\s+/);
  for (const path of patterns) {
    const wanted = bash(
      folder,
      `shopt -s globstar nullglob; GLOBIGNORE=.:..; shopt -u dotglob; printf '%s\\n' ${path}`,
    );
    const plain = wanted
      .trimEnd()
      .split("\n")
      .map((each) => each.replace(/\/+/g, "/").replace(/\/$/, ""));
    expect([path, pathsOf(await pagesOf(folder, { path, expand: true, pageSize: 2 })).sort()]).toEqual([
      path,
      plain.sort(),
    ]);
  }
});

test("a file system that lists no types gives the same results", async () => {
  const folder = treeOf(TREE);
  for (const fields of [
    {},
    { type: FileType.DIRECTORY },
    { globs: ["b/"], excludes: [".h/"] },
    { excludes: ["d/", "a"] },
  ]) {
    fileSystem.listsTypes = true;
    const wanted = pathsOf(await pagesOf(folder, fields));
    fileSystem.listsTypes = false;
    expect(pathsOf(await pagesOf(folder, fields))).toEqual(wanted);
  }
});

test("a directory in which nothing can match is not read", async () => {
  const folder = treeOf(TREE);
  const preread = vi.spyOn(DirectoryReader.prototype, "preread");
  await pagesOf(folder, { globs: ["a/**/*.ts"], excludes: ["c"] });
  expect(preread.mock.calls.flat(2)).toEqual(["/", "/a", "/a/b"].map((path) => folder + path));
});

test("entries that vanish during a page are left out", async () => {
  const folder = treeOf("mkdir large small z; touch small/a gone z/kept large/{1000..1500}");
  const { preread } = DirectoryReader.prototype;
  vi.spyOn(DirectoryReader.prototype, "preread").mockImplementation(async function (paths) {
    const prereads = await preread.call(this, paths);
    if (paths.length === 3) bash(folder, "rm -r large small gone");
    return prereads;
  });
  expect(pathsOf(await pagesOf(folder, {}))).toEqual(["z", "z/kept"]);
});

test("a tree that is deeper than any path says where the search ended", async () => {
  const name = "d".repeat(20);
  const folder = treeOf(`mkdir z; for i in 1 2 3; do p=$(printf '${name}/%.0s' {1..80}); mkdir -p $p; cd $p; done`);
  // Node cannot remove this tree, because its paths are longer than PATH_MAX.
  onTestFinished(() => void bash(folder, "rm -r d*"));
  const entries = (await pagesOf(folder, { pageSize: 70 })).flat();
  expect(entries.filter(({ errno }) => errno)).toEqual([entries.at(-2)]);
  expect(entries.slice(-2)).toMatchObject([
    { errno: "ENAMETOOLONG", file: { type: FileType.DIRECTORY } },
    { path: "z" },
  ]);
});

test("a directory whose names do not fit their share of the budget is searched in parts", async () => {
  const folder = folderForTest();
  const names = Array.from({ length: 1500 }, (_, index) => `${1000 + index}`.padEnd(250, "x"));
  for (const name of names) fs.writeFileSync(join(folder, name), "");
  expect(pathsOf(await pagesOf(folder, { pageSize: 400 }, new Budget(2 * MiB)))).toEqual(names);
});

test("a page ends when its time is over, though nothing has matched", async () => {
  const folder = treeOf("touch {10..40}");
  let now = 0;
  vi.spyOn(performance, "now").mockImplementation(() => {
    now += 50;
    return now;
  });
  const pages = await pagesOf(folder, { globs: ["40"] });
  expect([pages[0], pathsOf(pages)]).toEqual([[], ["40"]]);
});

test("a page of links with long targets is cut to fit an answer", async () => {
  const folder = folderForTest();
  for (let index = 0; index < 600; index++) fs.symlinkSync("x".repeat(4000), join(folder, `${100 + index}`));
  const pages = await pagesOf(folder, {});
  expect([pages.length, pathsOf(pages)]).toEqual([2, fs.readdirSync(folder).sort()]);
});
