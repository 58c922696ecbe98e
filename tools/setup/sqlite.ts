// Compiles better-sqlite3's addon, which only the gateway needs. package.json denies its install script, so that an
// install takes no minutes; the result is kept in the user's cache, for every checkout.
import { existsSync } from "node:fs";
import { cp, mkdtemp, readFile, rename, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cached, runOnHost } from "@guestwire/image";
import { ROOT, report } from "./step.mjs";
import { NODE_HEADERS } from "./system-packages.mjs";

const PACKAGE = join(ROOT, "node_modules/better-sqlite3");
const ADDON = "build/Release/better_sqlite3.node";

async function build(folder: string): Promise<void> {
  report("compiling SQLite, which takes a few minutes, once");
  // make cannot bear a space in a path, and the checkout's may have one.
  const cwd = await mkdtemp(join(tmpdir(), "guestwire-sqlite-"));
  try {
    await cp(PACKAGE, cwd, { recursive: true });
    // Without headers beside Node, node-gyp downloads them.
    const headers = existsSync(join(NODE_HEADERS, "node.h")) && { npm_config_nodedir: join(NODE_HEADERS, "../..") };
    // The package's own -O3 takes far longer to compile.
    const env = { CFLAGS: "-O1", CXXFLAGS: "-O1", ...headers };
    await runOnHost(["npm", "exec", "-c", "node-gyp rebuild --release --jobs max"], { cwd, env });
    await cp(join(cwd, ADDON), join(folder, "addon.node"));
  } finally {
    await rm(cwd, { recursive: true });
  }
}

try {
  const { version } = JSON.parse(await readFile(join(PACKAGE, "package.json"), "utf8"));
  const key = [version, process.versions.modules, process.platform, process.arch];
  const folder = await cached({ kind: "better-sqlite3", key, build, progress: report });
  // A running gateway may have the old file mapped.
  await cp(join(folder, "addon.node"), join(PACKAGE, `${ADDON}.new`));
  await rename(join(PACKAGE, `${ADDON}.new`), join(PACKAGE, ADDON));
} catch (error) {
  report((error as Error).message);
  process.exitCode = 1;
}
