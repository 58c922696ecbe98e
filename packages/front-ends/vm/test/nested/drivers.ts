// Each client's conformance driver (docs/drivers.md), built to run in the VM host.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { VM } from "@guestwire/client";
import { cached, runOnHost } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";
import { provideGo } from "@guestwire/testing/peers";
import { build } from "esbuild";
import { onTestFinished } from "vitest";

const CLIENTS = builtFile("../clients");
/** The Python of the VM host, which is Debian 12's. */
const PYTHON_VERSION = "3.11";

export const DRIVERS = {
  TypeScript: "node /drivers/typescript.cjs",
  Python: "PYTHONPATH=/drivers/python/src:/drivers/python/packages python3 /drivers/python/driver/main.py",
  Go: "/drivers/go",
};

/**
 * Builds the drivers in `folder`, and returns the files to pass to `bootVmHost`. The TypeScript driver also needs dist/
 * at /guestwire/dist.
 */
export async function buildDrivers(folder: string): Promise<Record<string, string>> {
  await build({
    entryPoints: [join(CLIENTS, "typescript/driver/main.ts")],
    outfile: join(folder, "typescript.cjs"),
    bundle: true,
    platform: "node",
    define: { GUESTWIRE_BUNDLED: "true", "import.meta.dirname": '"/guestwire/dist"' },
  });
  await runOnHost(["go", "build", "-o", join(folder, "go"), "./internal/driver"], {
    cwd: join(CLIENTS, "go"),
    env: { ...(await provideGo()), CGO_ENABLED: "0" },
  });
  return {
    "/drivers/typescript.cjs": join(folder, "typescript.cjs"),
    "/drivers/go": join(folder, "go"),
    "/drivers/python/src": join(CLIENTS, "python/src"),
    "/drivers/python/driver": join(CLIENTS, "python/driver"),
    "/drivers/python/packages": await pythonPackages(),
  };
}

/**
 * Installs the Python client's pinned packages in the cache. They are the builds for the VM host's Python, whose
 * version may differ from this machine's.
 */
async function pythonPackages(): Promise<string> {
  const requirements = join(CLIENTS, "python/requirements-dev.txt");
  return cached({
    kind: "python-client-packages",
    key: [PYTHON_VERSION, await readFile(requirements, "utf8")],
    async build(folder) {
      await runOnHost([join(CLIENTS, "python/scripts/set-up.sh")]);
      const forHost = [`--python-version=${PYTHON_VERSION}`, "--only-binary=:all:", `--target=${folder}`];
      const pinned = ["--no-deps", "--require-hashes", "-r", requirements];
      await runOnHost([join(CLIENTS, "python/.venv/bin/pip"), "install", "--no-compile", ...forHost, ...pinned]);
    },
  });
}

/**
 * Starts a driver for the current test. The returned function sends it one request, and resolves with the whole answer.
 */
export async function startDriver(host: VM, line: string): Promise<(op: string, fields?: object) => Promise<object>> {
  const driver = await host.spawn({ command: "sh", args: ["-c", line] });
  onTestFinished(async () => void (await driver.cancel()));
  const stderr = new Response(driver.stderr).text();
  const input = driver.stdin.getWriter();
  const answers = createInterface(Readable.fromWeb(driver.stdout))[Symbol.asyncIterator]();
  let ref = 0;
  return async (op, fields) => {
    await input.write(`${JSON.stringify({ ref: ++ref, op, ...fields })}\n`);
    const { value, done } = await answers.next();
    if (done) throw new Error(`the driver ended: ${await stderr}`);
    return JSON.parse(value);
  };
}
