// Starts an agent from its own copy of the bundle, and runs a command in it that must survive every upgrade and reload.
import { readdirSync, readFileSync } from "node:fs";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { connect } from "@guestwire/client";
import { signalPid, startCli, startCommand, variantOf, writeBuiltBundle } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

let scratch: string;

/** Builds the bundle that the tests copy. Call this once, at the top of a test file. */
export function prepareBundles(): void {
  beforeAll(async () => {
    scratch = await realpath(await mkdtemp(join(tmpdir(), "guestwire-test-")));
    await writeBuiltBundle(join(scratch, "built"));
  });
  afterAll(() => rm(scratch, { recursive: true }));
}

export function bundle(version: string, code = "", folder = join(folderForTest(), "bundle")): string {
  return variantOf(join(scratch, "built"), folder, version, code);
}

/** `mounts` is a shell line to run first, in the agent's own mount namespace and in the folder that holds opt/. */
export async function bundledAgent({ args = [], mounts }: { args?: string[]; mounts?: string } = {}) {
  const dir = folderForTest();
  const home = bundle("old", "", join(dir, "opt/guestwire"));
  const target = `unix:${dir}/agent.sock`;
  const command = [`${home}/bin/guestwire-agent`, "--listen", target, "--workspace", `${dir}/work`, ...args];
  const prefix = mounts ? ["unshare", "--mount", "sh", "-ec", `${mounts}; exec "$@"`, "sh"] : [];
  const keeper = startCommand([...prefix, ...command, "--state-dir", `${dir}/state`], { cwd: dir });
  onTestFinished(async () => {
    keeper.process.kill();
    await keeper.result;
  });
  const vm = await connect(target);
  onTestFinished(() => vm.close());
  const { instanceId } = vm.info;
  const bystander = await vm.spawn({ command: "sh", args: ["-c", "echo before; cat; exit 3"], cwd: "/" });
  /** The bundle's folder, as the agent sees it. */
  const seen = `/proc/${keeper.process.pid}/root${home}`;
  const beside = () => readdirSync(dirname(seen)).filter((name) => name !== "guestwire");
  const lastStarted = () => keeper.stderr.match(/(?<=^running ).*/gm)?.at(-1);
  const crash = async () => signalPid((await vm.stats()).agent.pid, "SIGKILL");

  return {
    vm,
    dir,
    home,
    seen,
    keeper,
    beside,
    crash,
    upgrade(...flags: string[]) {
      const cli = startCli(["upgrade", "--target", target, ...flags]);
      onTestFinished(() => void cli.process.kill("SIGKILL"));
      return cli;
    },
    /** Reloads the agent as an init system would, and resolves with the line that the agent writes as the outcome. */
    async reload(): Promise<string> {
      const outcome = join(dir, "state/reload-outcome");
      await rm(outcome, { force: true });
      keeper.process.kill("SIGUSR2");
      await expect.poll(() => readFileSync(outcome, "utf8")).toBeTruthy();
      return readFileSync(outcome, "utf8");
    },
    /**
     * Checks that the agent runs this version, also after a crash, that no stray files remain, and that nothing was
     * lost.
     */
    async expectWholeAt(version: string): Promise<void> {
      await expect.poll(beside).toEqual([]);
      expect(lastStarted(), keeper.stderr).toBe(version);
      const starts = keeper.stderr.match(/"event":"ready"/g)?.length ?? 0;
      await crash();
      await expect.poll(() => keeper.stderr.match(/"event":"ready"/g)?.length).toBe(starts + 1);
      expect(lastStarted()).toBe(version);
      const input = bystander.stdin.getWriter();
      await input.write("after\n");
      await input.close();
      expect(await text(bystander.stdout)).toBe("before\nafter\n");
      expect(await bystander.exit).toEqual({ kind: "exited", code: 3 });
      expect((await vm.refreshInfo()).instanceId).toBe(instanceId);
    },
  };
}
