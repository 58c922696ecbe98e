// Tells in a few milliseconds whether installing or building can be skipped. npm and nx could tell that too, but each
// takes a second to start, which every `npm start` would pay.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/** @param {string} path */
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

/**
 * Whether node_modules holds what the lock file names. npm writes node_modules/.package-lock.json only when an install
 * has finished, so an interrupted install does not count.
 * @param {string} root
 */
export function dependenciesAreInstalled(root) {
  const list = join(root, "node_modules/.package-lock.json");
  if (!existsSync(list)) return false;
  const installed = readJson(list).packages;
  return Object.entries(readJson(join(root, "package-lock.json")).packages).every(
    ([path, { optional, version }]) =>
      !path.includes("node_modules/") || (path in installed ? installed[path].version === version : optional),
  );
}

/**
 * A hash that changes whenever an input of the build may have changed. The inputs are the ones that nx.json names.
 * @param {string} root
 */
export function sourceFingerprint(root) {
  const { product, toolchain } = readJson(join(root, "nx.json")).namedInputs;
  const paths = [...product, ...toolchain].flatMap((input) => /^{workspaceRoot}\/([^*]+)/.exec(input)?.[1] ?? []);
  const files = [...paths, "project.json"].flatMap((path) => listFiles(join(root, path)));
  return digest([
    [process.version, process.arch, process.env.CC],
    files.filter(({ path }) => !path.endsWith(".test.ts")).map(({ path, stat }) => [path, stat.size, stat.ctimeMs]),
  ]);
}

/**
 * A hash that changes when a file in dist/ is added, is removed or changes its size. It leaves out modification times,
 * because nx changes those whenever it restores the same files from its cache.
 * @param {string} root
 */
export function outputFingerprint(root) {
  return digest(listFiles(join(root, "dist")).map(({ path, stat }) => [path, stat.size]));
}

/**
 * @param {string} path
 * @returns {{ path: string, stat: import("node:fs").Stats }[]}
 */
function listFiles(path) {
  const stat = statSync(path, { throwIfNoEntry: false });
  if (stat === undefined) return [];
  if (!stat.isDirectory()) return [{ path, stat }];
  return readdirSync(path)
    .filter((name) => name !== "node_modules" && !name.startsWith("."))
    .flatMap((name) => listFiles(join(path, name)));
}

/** @param {unknown} value */
function digest(value) {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex");
}
