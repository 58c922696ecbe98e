// Temporal's SDK is large, so the checkout's own install leaves it out. What needs it gets it here, in the user's cache.
import { cp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { cached, reportOnStderr, runOnHost } from "@guestwire/image";

/** Installs the lock file in `project`, and gives the folder of the packages named `@temporalio/…`. */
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
