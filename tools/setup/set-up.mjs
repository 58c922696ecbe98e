// Brings a checkout to the state that a command needs, so that `npm start` and `npm test` work in a fresh clone.
//
// The steps come in this order: install the npm packages, install the system packages, and build dist/. Each step is
// skipped if its result is there already, and in the usual case all are, without starting another process. Steps run
// under a lock, and are worked out again once the lock is held, because its last holder may have done them.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dependenciesAreInstalled, outputFingerprint, sourceFingerprint } from "./freshness.mjs";
import { withLock } from "./lock.mjs";
import { nxCommand, ROOT, report, step } from "./step.mjs";
import { missingPackages, SYSTEM_PACKAGES } from "./system-packages.mjs";

/**
 * What a command can ask for. Each includes the npm packages.
 *
 * - `dependencies`: nothing more.
 * - `build`: a current dist/.
 * - `test`: a current dist/, and the system packages that tests use.
 * - `sqlite-tools`: the tools with which the gateway compiles SQLite at its first start.
 * - `sqlite`: those tools, and SQLite already compiled in the user's cache.
 */
export const NEEDS = /** @type {const} */ (["dependencies", "build", "test", "sqlite-tools", "sqlite"]);
/** @typedef {typeof NEEDS[number]} Need */

const STATE_FOLDER = join(ROOT, ".nx/set-up");
/** Holds the fingerprints of the sources and of dist/, as they were at the last build. */
const LAST_BUILD = join(STATE_FOLDER, "built");
// On other systems only the client and the CLI are built. They need the C addon only to dial vsock.
const IS_LINUX = process.platform === "linux";

/**
 * Fetches and builds what is missing or stale. A failure ends the process with 125, as the CLI's own failures do.
 * @param {Need} need
 */
export async function setUp(need) {
  try {
    if (remainingSteps(need).length > 0) {
      await withLock(join(STATE_FOLDER, "lock"), async () => {
        for (const next of remainingSteps(need)) await next();
      });
    }
    // The cache has a lock of its own, and only the gateway's code can tell whether SQLite is in the cache.
    if (need === "sqlite") await step("preparing SQLite for the gateway", ["tsx", "tools/setup/sqlite.ts"]);
  } catch (error) {
    report(/** @type {Error} */ (error).message);
    process.exit(125);
  }
}

/** @param {Need} need */
function remainingSteps(need) {
  const mustBuild = (need === "build" || need === "test") && !buildIsCurrent();
  const isWanted = { build: mustBuild, test: need === "test", sqlite: need === "sqlite-tools" || need === "sqlite" };
  const missing = missingPackages(SYSTEM_PACKAGES.filter((item) => IS_LINUX && isWanted[item.for]));

  /** @type {(() => Promise<void>)[]} */
  const steps = [];
  if (!dependenciesAreInstalled(ROOT)) steps.push(installDependencies);
  if (missing.length > 0) steps.push(() => installSystemPackages(missing));
  if (mustBuild) steps.push(build);
  return steps;
}

function buildIsCurrent() {
  return (
    existsSync(LAST_BUILD) && readFileSync(LAST_BUILD, "utf8") === sourceFingerprint(ROOT) + outputFingerprint(ROOT)
  );
}

function installDependencies() {
  const options = ["--include=dev", "--include=optional", "--no-audit", "--no-fund", "--loglevel=error"];
  return step("installing npm packages", ["npm", "ci", ...options]);
}

/** @param {string[]} names */
export function installSystemPackages(names) {
  return step(`installing ${names.join(", ")}`, ["tsx", "tools/setup/install.ts", ...names]);
}

async function build() {
  // This fingerprint is taken before the build, so that a file which is saved during the build counts as changed.
  const sources = sourceFingerprint(ROOT);
  const targets = IS_LINUX ? ["build"] : ["build-javascript", "build-browser"];
  await step("building", nxCommand("run-many", "--projects", "guestwire", "--targets", ...targets));
  writeFileSync(LAST_BUILD, sources + outputFingerprint(ROOT));
}
