// The released commit, taken from this repository's history and built once into the cache.
import { cp, rm } from "node:fs/promises";
import { join } from "node:path";
import { cached, reportOnStderr, runOnHost } from "@guestwire/image";
import type { AgentOptions, TestAgent } from "@guestwire/testing";
import { outsideThisRun } from "../setup/outside-this-run.ts";
import { ROOT } from "../setup/step.mjs";

/** Release 0.1.0, to which docs/compatibility.md makes its promises. */
export const RELEASED_COMMIT = "286bee91026cc020636bd5fdb8d28741163e026e";

/** Returns the folder of the built release. Other runs share that folder, so a test must not write in it. */
export function provideRelease(): Promise<string> {
  return cached({
    kind: "released-commit",
    // The SQLite addon is compiled for one version of Node's ABI.
    key: [RELEASED_COMMIT, process.versions.modules, process.arch],
    async build(folder) {
      await extractRelease(ROOT, folder);
      reportOnStderr(`building commit ${RELEASED_COMMIT.slice(0, 7)}, once`);
      const setUp = [...outsideThisRun(), "node", "tools/setup/tasks.mjs"] as const;
      // Most versions of npm would otherwise run better-sqlite3's install script. The second step compiles that addon.
      await runOnHost([...setUp, "--needs=build"], { cwd: folder, env: { npm_config_ignore_scripts: "true" } });
      await runOnHost([...setUp, "--needs=sqlite"], { cwd: folder });
      await rm(join(folder, ".nx"), { recursive: true });
    },
  });
}

/** Imports a module of the release, by its path in that commit. Its TypeScript sources load only under vitest. */
// biome-ignore lint/suspicious/noExplicitAny: the module's types are not in this checkout
export async function importReleased(path: string): Promise<any> {
  return import(join(await provideRelease(), path));
}

/**
 * Starts the released agent with that commit's own test fixture. The fixture always passes `--listen` with a Unix
 * socket, which matters because the agent would otherwise listen on this machine's vsock.
 */
export async function startReleasedAgent(options?: AgentOptions): Promise<ReleasedAgent> {
  return (await importReleased("tools/testing/src/agent.ts")).startAgent(options);
}

type ReleasedAgent = Omit<TestAgent, "crash" | "keeperPid">;

/** Returns a Python interpreter that has the packages which the release pinned, but not the release's own client. */
export async function provideReleasedPython(): Promise<string> {
  const release = await provideRelease();
  const folder = await cached({
    kind: "released-python-packages",
    key: [RELEASED_COMMIT, String(await runOnHost([process.env.PYTHON ?? "python3", "-VV"]))],
    async build(folder) {
      for (const path of ["scripts/set-up.sh", "requirements-dev.txt"]) {
        await cp(join(release, "clients/python", path), join(folder, path));
      }
      await runOnHost([join(folder, "scripts/set-up.sh")]);
    },
  });
  return join(folder, ".venv/bin/python");
}

/** Writes the files of the released commit, from the git repository at `repository`, into `folder`. */
export async function extractRelease(repository: string, folder: string): Promise<void> {
  await runOnHost(["git", "cat-file", "-e", `${RELEASED_COMMIT}^{commit}`], { cwd: repository }).catch((cause) => {
    throw new Error(
      `the compatibility tests need commit ${RELEASED_COMMIT}, which is not in the history of ${repository}. ` +
        "In a shallow clone, run: git fetch --unshallow",
      { cause },
    );
  });
  const archive = join(folder, "release.tar");
  await runOnHost(["git", "archive", "--output", archive, RELEASED_COMMIT], { cwd: repository });
  await runOnHost(["tar", "-xf", archive], { cwd: folder });
  await rm(archive);
}
