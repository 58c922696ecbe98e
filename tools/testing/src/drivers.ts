// The conformance drivers of the three clients, each made ready to run.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { provideGo } from "./peers/index.ts";

const run = promisify(execFile);
const CHECKOUT = fileURLToPath(new URL("../../..", import.meta.url));
const client = (path: string, checkout = CHECKOUT): string => join(checkout, "clients", path);

/** Each builds its driver in `folder` if it has to, and returns the command. `checkout` is this one by default. */
export const DRIVERS = {
  /** A bundle starts far sooner than tsx does. */
  async TypeScript(folder: string, checkout?: string): Promise<string[]> {
    const outfile = join(folder, "driver.mjs");
    await build({
      entryPoints: [client("typescript/driver/main.ts", checkout)],
      outfile,
      bundle: true,
      platform: "node",
      format: "esm",
    });
    return [process.execPath, outfile];
  },
  async Python(): Promise<string[]> {
    await run(client("python/scripts/set-up.sh"));
    return [client("python/.venv/bin/python"), client("python/driver/main.py")];
  },
  async Go(folder: string, checkout?: string): Promise<string[]> {
    const program = join(folder, "driver");
    const env = { ...process.env, ...(await provideGo()) };
    await run("go", ["build", "-o", program, "./internal/driver"], { cwd: client("go", checkout), env });
    return [program];
  },
};
