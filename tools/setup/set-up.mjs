import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dependenciesAreInstalled, outputFingerprint, sourceFingerprint } from "./freshness.mjs";
import { withLock } from "./lock.mjs";
import { nxCommand, ROOT, report, step } from "./step.mjs";
import { missingPackages, SYSTEM_PACKAGES } from "./system-packages.mjs";

/** @typedef {"dependencies" | "build" | "test"} Need Each includes those before it. */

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
  const stale = !existsSync(BUILT) || readFileSync(BUILT, "utf8") !== sourceFingerprint(ROOT) + outputFingerprint(ROOT);
  const wanted = SYSTEM_PACKAGES.filter((item) => LINUX && (item.for === "build" ? stale : need === "test"));
  const missing = missingPackages(wanted);
  if (missing.length > 0) {
    steps.push(() => step(`installing ${missing.join(", ")}`, ["tsx", "tools/setup/install.ts", ...missing]));
  }
  if (stale) steps.push(build);
  return steps;
}

function installDependencies() {
  const options = ["--include=dev", "--include=optional", "--no-audit", "--no-fund", "--loglevel=error"];
  return step("installing npm packages", ["npm", "ci", ...options]);
}

async function build() {
  // Taken first, so that a file saved during the build counts as changed.
  const sources = sourceFingerprint(ROOT);
  await step("building", nxCommand("run", LINUX ? "guestwire:build" : "guestwire:build-javascript"));
  writeFileSync(BUILT, sources + outputFingerprint(ROOT));
}
