// Only the gateway needs better-sqlite3, whose install downloads or compiles an addon. So guestwire does not depend on it:
// the gateway uses the copy that is installed beside guestwire, or else has npm install one into the cache, once.
import { existsSync, realpathSync } from "node:fs";
import { cp, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { type Command, cached, reportOnStderr, runOnHost } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";

type Sqlite = typeof import("better-sqlite3");

const PACKAGE = "better-sqlite3";
const SQLITE_VERSION = "12.11.1";
const MAJOR = Number.parseInt(SQLITE_VERSION, 10);
/**
 * The extensions of the compiler's sources and intermediate files. They are most of the package's size, and are not
 * cached.
 */
const NOT_KEPT = [".a", ".c", ".cpp", ".d", ".o"];

export async function loadSqlite(): Promise<Sqlite> {
  try {
    return loadFrom(builtFile("."));
  } catch {
    // The installed copy is missing, has another version, or was not built for this Node.
  }
  try {
    const key = [SQLITE_VERSION, process.versions.modules, process.platform, process.arch, hasGlibc()];
    return loadFrom(await cached({ kind: "gateway-sqlite", key, build: install }));
  } catch (cause) {
    const message =
      `the gateway needs the package ${PACKAGE}, and could not install it into the cache: ${(cause as Error).message}\n` +
      `Run \`npm install ${PACKAGE}@${MAJOR}\` where guestwire is installed, with its install script allowed.`;
    throw new Error(message, { cause });
  }
}

function loadFrom(folder: string): Sqlite {
  const load = createRequire(join(folder, "index.js"));
  // A project may have another version for its own use, and version 13 crashes Node 20.
  const { version } = load(`${PACKAGE}/package.json`) as { version: string };
  if (Number.parseInt(version, 10) !== MAJOR) throw new Error(`${PACKAGE} is version ${version}, and not ${MAJOR}`);
  const Database = load(PACKAGE) as Sqlite;
  // The addon loads with the first database.
  new Database(":memory:").close();
  return Database;
}

async function install(folder: string): Promise<void> {
  reportOnStderr(`installing ${PACKAGE} ${SQLITE_VERSION} for the gateway, once; compiling it can take a few minutes`);
  // The build runs in a temporary folder because make fails on a path with a space, which the cache's path may have.
  const cwd = await mkdtemp(join(tmpdir(), "guestwire-sqlite-"));
  try {
    const manifest = { private: true, dependencies: { [PACKAGE]: SQLITE_VERSION }, allowScripts: { [PACKAGE]: true } };
    await writeFile(join(cwd, "package.json"), JSON.stringify(manifest));
    const nodeHome = join(realpathSync(process.execPath), "../..");
    // Without headers beside Node, node-gyp downloads them.
    const headers = existsSync(join(nodeHome, "include/node/node.h")) && { npm_config_nodedir: nodeHome };
    // The package's own -O3 takes far longer to compile.
    const env = { CFLAGS: "-O1", CXXFLAGS: "-O1", JOBS: "max", ...headers };
    const npm: Command = process.platform === "win32" ? ["cmd", "/c", "npm"] : ["npm"];
    const flags = ["--prefix=.", "--global=false", "--no-audit", "--no-fund", "--loglevel=error"];
    await runOnHost([...npm, "install", ...flags], { cwd, env });
    // Load the addon in a child process first, so that one which is missing or built for another Node is never cached.
    await runOnHost([process.execPath, "--eval", `require("${PACKAGE}")(":memory:")`], { cwd });
    const filter = (path: string): boolean => !NOT_KEPT.includes(extname(path));
    await cp(cwd, folder, { recursive: true, verbatimSymlinks: true, filter });
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}

/** A container with musl may share its cache with a host that has glibc. */
function hasGlibc(): boolean {
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  return header.glibcVersionRuntime !== undefined;
}
