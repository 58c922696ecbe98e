// Does ahead of time what the gateway does at its first start: it installs better-sqlite3 into the user's cache. Tests
// that start a gateway would otherwise spend their time limit waiting for the compiler.
//
// The checkout itself does not depend on better-sqlite3. npm would run its install script at every `npm ci` and at every
// install from a git URL, and that script takes minutes, or fails, where it cannot download a prebuilt addon.
import { loadSqlite } from "../../packages/front-ends/gateway/src/store/load-sqlite.ts";
import { report } from "./step.mjs";

// A prebuilt addon would come from GitHub, and set-up asks only the package registries for anything.
process.env.npm_config_build_from_source = "true";
try {
  await loadSqlite();
} catch (error) {
  report((error as Error).message);
  process.exitCode = 1;
}
