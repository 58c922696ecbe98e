import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dependenciesAreInstalled, outputFingerprint, sourceFingerprint } from "./freshness.mjs";
import { withLock } from "./lock.mjs";
import { nxCommand, ROOT, report, step } from "./step.mjs";
import { missingPackages, SYSTEM_PACKAGES } from "./system-packages.mjs";

/**
 * @typedef {"dependencies" | "build" | "test" | "sqlite"} Need Each of the first three includes those before it.
 * Only the gateway needs SQLite.
 */

const STATE = join(ROOT, ".nx/set-up");
const BUILT = join(STATE, "built");
// Other hosts get the client and the CLI, which need the addon only for vsock.
const LINUX = process.platform === "linux";

/**
 * Fetches and builds what is missing or stale. A failure ends the process with the CLI's code for its own failures.
 * @param {Need} need
 */
export async function setUp(need) {
  try {
    if (remainingSteps(need).length === 0) return;
    await withLock(join(STATE, "lock"), async () => {
      for (const next of remainingSteps(need)) await next();
    });
  } catch (error) {
    report(/** @type {Error} */ (error).message);
    process.exit(125);
  }
}

/** @param {Need} need */
function remainingSteps(need) {
  /** @type {(() => Promise<void>)[]} */
  const steps = [];
  if (!dependenciesAreInstalled(ROOT)) steps.push(installDependencies);
  if (need === "dependencies") return steps;
  if (need === "sqlite") return sqliteLoads() ? steps : [...steps, buildSqlite];
  const stale = !existsSync(BUILT) || readFileSync(BUILT, "utf8") !== sourceFingerprint(ROOT) + outputFingerprint(ROOT);
  const wanted = SYSTEM_PACKAGES.filter((item) => LINUX && (item.for === "build" ? stale : item.for === need));
  const missing = missingPackages(wanted);
  if (missing.length > 0) steps.push(() => installSystemPackages(missing));
  if (stale) steps.push(build);
  return steps;
}

function installDependencies() {
  const options = ["--include=dev", "--include=optional", "--no-audit", "--no-fund", "--loglevel=error"];
  return step("installing npm packages", ["npm", "ci", ...options]);
}

/** @param {string[]} names */
function installSystemPackages(names) {
  return step(`installing ${names.join(", ")}`, ["tsx", "tools/setup/install.ts", ...names]);
}

// In another process, since this one could not unload an addon that was built for another Node.
function sqliteLoads() {
  return spawnSync(process.execPath, ["-e", 'require("better-sqlite3")(":memory:")'], { cwd: ROOT }).status === 0;
}

async function buildSqlite() {
  const missing = missingPackages(SYSTEM_PACKAGES.filter((item) => LINUX && item.for === "sqlite"));
  if (missing.length > 0) await installSystemPackages(missing);
  await step("preparing SQLite for the gateway", ["tsx", "tools/setup/sqlite.ts"]);
}

async function build() {
  // Taken first, so that a file saved during the build counts as changed.
  const sources = sourceFingerprint(ROOT);
  const targets = LINUX ? ["build"] : ["build-javascript", "build-browser"];
  await step("building", nxCommand("run-many", "--projects", "guestwire", "--targets", ...targets));
  writeFileSync(BUILT, sources + outputFingerprint(ROOT));
}
