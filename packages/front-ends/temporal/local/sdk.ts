// Temporal's SDK is large, so `npm install` in the checkout leaves it out. This installs it into the user's cache on
// demand.
import { cp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { cached, reportOnStderr, runOnHost } from "@guestwire/image";

/** Installs the packages in the lock file of `project`, and returns the path of their `@temporalio` folder. */
export async function installSdk(kind: string, project: string): Promise<string> {
  const build = async (folder: string): Promise<void> => {
    reportOnStderr("installing Temporal's SDK, once");
    for (const name of ["package.json", "package-lock.json"]) await cp(join(project, name), join(folder, name));
    const flags = ["--ignore-scripts", "--include=optional", "--no-audit", "--no-fund", "--loglevel=error"];
    await runOnHost(["npm", "ci", "--prefix", folder, ...flags], { cwd: folder });
  };
  const key = [await readFile(join(project, "package-lock.json"), "utf8"), process.platform, process.arch];
  return join(await cached({ kind, key, build }), "node_modules/@temporalio");
}
