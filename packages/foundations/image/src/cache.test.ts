import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, utimes, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { cached } from "./cache.ts";

const HOUR_MS = 3_600_000;
let root: string;
beforeEach(async () => {
  root = await mkdtemp(join(tmpdir(), "guestwire-test-"));
  vi.stubEnv("GUESTWIRE_CACHE_DIR", root);
});
afterEach(() => rm(root, { recursive: true }));

const entry = (key, build = (folder) => writeFile(join(folder, "file"), `${key}`), kind = "thing") =>
  cached({ kind, key, build, progress() {} });
const age = (path, ms) => utimes(path, new Date(Date.now() - ms), new Date(Date.now() - ms));

test("concurrent callers share one build, and another key gets its own", async () => {
  const build = vi.fn((folder) => writeFile(join(folder, "file"), "built"));
  const folders = await Promise.all(Array.from({ length: 8 }, () => entry(1, build)));
  expect(build).toHaveBeenCalledOnce();
  expect(new Set(folders).size).toBe(1);
  expect(await readFile(join(folders[0], "file"), "utf8")).toBe("built");
  expect(await entry(2)).not.toBe(folders[0]);
});

test("a failed build leaves nothing, and the next caller builds", async () => {
  await expect(entry(1, () => Promise.reject(new Error("no network")))).rejects.toThrow("no network");
  expect(await readdir(root)).toEqual([]);
  expect(await readdir(await entry(1))).toEqual(["file"]);
});

test("when a builder is killed, a waiting process builds the entry", async () => {
  const script = `import { cached } from ${JSON.stringify(join(import.meta.dirname, "cache.ts"))};
    await cached({ kind: "thing", key: 1, build: () => new Promise(() => console.log("building")) });`;
  const builder = spawn(process.execPath, ["--import", "tsx", "--input-type=module", "-e", script]);
  await once(builder.stdout, "data");
  const progress = vi.fn(() => builder.kill("SIGKILL"));
  const folder = await cached({
    kind: "thing",
    key: 1,
    progress,
    build: (draft) => writeFile(join(draft, "file"), ""),
  });
  expect(progress).toHaveBeenCalledWith("waiting for another process to prepare thing");
  expect(await readdir(folder)).toEqual(["file"]);
});

test("a build that gives its folder an old time is not pruned while it runs", async () => {
  const unpacked = await entry(1, async (folder) => {
    await age(folder, 24 * HOUR_MS);
    await entry(2);
    await writeFile(join(folder, "file"), "");
  });
  expect(await readdir(unpacked)).toEqual(["file"]);
});

test("pruning takes what is superseded, long unused or abandoned, and nothing else", async () => {
  const things = [];
  for (let key = 0; key < 5; key++) things.push(await entry(key));
  expect(things.filter(existsSync), "all may be in use").toHaveLength(5);
  const [unused, rare] = [await entry(0, undefined, "unused"), await entry(0, undefined, "rare")];
  const [abandoned, stranger] = [`${rare}.draft-abc123`, join(root, "notes")];
  for (const path of [abandoned, stranger]) await mkdir(path);
  for (const [index, path] of things.entries()) await age(path, (10 - index) * HOUR_MS);
  for (const path of [rare, abandoned]) await age(path, 24 * HOUR_MS);
  for (const path of [unused, stranger]) await age(path, 31 * 24 * HOUR_MS);

  await entry(0);
  const newest = await entry(5);
  const kept = [things[0], things[4], newest, rare, stranger];
  expect((await readdir(root)).sort()).toEqual(kept.map((path) => basename(path)).sort());
});
