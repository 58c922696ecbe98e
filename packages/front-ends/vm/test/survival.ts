// Runs a build and a dev server in a real guest, and inflicts the failures that they must survive.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { FAULTS, runCli, variantOf, writeBuiltBundle } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect } from "vitest";
import type { QemuVM } from "../src/index.ts";
import { PATIENTLY, sh } from "./guest.ts";

/**
 * Runs `pkill -f node` in the guest, or its equivalent on BusyBox, which has no pkill. The brackets in the pattern keep
 * these commands from matching themselves.
 */
async function killByCommandLine(vm: QemuVM): Promise<void> {
  const search =
    "if command -v pkill >/dev/null; then exec pkill -f 'no[d]e'; fi; grep -ls 'no[d]e' /proc/[0-9]*/cmdline || true";
  const pids = (await sh(vm, search, { user: "root" })).match(/\d+/g) ?? [];
  expect(pids).not.toContain("1");
  if (pids.length > 0) await vm.exec({ command: "kill", args: pids, user: "root" });
}

/**
 * Starts a build that prints numbered steps until it is told to end, and a server that outlives the command that
 * started it.
 */
export async function startWork(vm: QemuVM) {
  const { instanceId } = await vm.refreshInfo();
  const steps = 'n=0; until test -e /tmp/built; do n=$((n + 1)); echo "step $n"; sleep 1; done; echo $n >&2; exit 3';
  const build = await vm.spawn({ command: "sh", args: ["-c", `rm -f /tmp/built; ${steps}`], stdin: false });
  const output = Promise.all([text(build.stdout), text(build.stderr)]);
  const server = await startServer(vm, 3000);
  return {
    async expectUnharmed(): Promise<void> {
      await server.expectServing();
      await sh(vm, "touch /tmp/built");
      const [printed, count] = await output;
      expect(Number(count)).toBeGreaterThan(0);
      expect(printed).toBe(Array.from({ length: Number(count) }, (_, index) => `step ${index + 1}\n`).join(""));
      expect(await build.exit).toEqual({ kind: "exited", code: 3 });
      expect((await vm.refreshInfo()).instanceId).toBe(instanceId);
      await server.stop();
    },
  };
}

export async function startServer(vm: QemuVM, port: number) {
  const args = ["-c", `busybox httpd -f -p ${port} -h /etc >/dev/null 2>&1 & echo $!`];
  const { record, stdout } = await vm.exec({ command: "sh", args, limits: { memoryBytes: 64 << 20, pids: 50 } });
  const pid = Number(Buffer.from(stdout));
  await vm.waitForPort(port, { timeoutMs: PATIENTLY.timeout });
  return {
    pid,
    async expectServing(): Promise<void> {
      expect(await sh(vm, `busybox wget -qO- http://127.0.0.1:${port}/passwd`, { user: "root" })).toContain("root:");
    },
    async stop(): Promise<void> {
      expect((await vm.executions.cancel(record.id)).killed).toContainEqual(expect.objectContaining({ pid }));
    },
  };
}

async function expectNewServingProcess(vm: QemuVM, cause: (pid: number) => Promise<unknown>): Promise<void> {
  const { pid, restarts } = (await vm.stats()).agent;
  await cause(pid);
  await expect.poll(async () => (await vm.stats()).agent.restarts, PATIENTLY).toBe(restarts + 1);
}

export function killEveryNode(vm: QemuVM): Promise<void> {
  return expectNewServingProcess(vm, () => killByCommandLine(vm));
}

/** Makes the serving process the OOM killer's first choice, and has the kernel run that killer. */
export async function killForLackOfMemory(vm: QemuVM): Promise<void> {
  const { oomKills } = await vm.stats();
  await expectNewServingProcess(vm, (pid) =>
    sh(vm, `echo 1000 >/proc/${pid}/oom_score_adj; echo f >/proc/sysrq-trigger`, { user: "root" }),
  );
  expect((await vm.stats()).oomKills).toBe(oomKills + 1);
}

export interface Bundles {
  /**
   * A working bundle whose version is "new". Its init differs too, so that an upgrade replaces the file of a running
   * PID 1.
   */
  good: string;
  broken: string;
}

export async function bundlesForTest(): Promise<Bundles> {
  const folder = folderForTest();
  const built = await writeBuiltBundle(join(folder, "built"));
  const good = variantOf(built, join(folder, "good"), "new");
  appendFileSync(join(good, "bin/guestwire-init"), "\0");
  return { good, broken: variantOf(built, join(folder, "broken"), "broken", FAULTS.exitsAtStart) };
}

export async function expectUpgrade(vm: QemuVM, bundle: string): Promise<void> {
  await expectNewServingProcess(vm, async () => {
    const { code, stdout, stderr } = await runCli(["upgrade", "--target", vm.target, "--bundle", bundle]);
    expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: expect.stringContaining("now runs guestwire new") });
  });
  await expectInstalled(vm, "new");
}

export async function expectInstalled(vm: QemuVM, version: string): Promise<void> {
  expect(await sh(vm, "cat /opt/guestwire/guestwire-bundle.json")).toContain(`"version": "${version}"`);
  expect(await sh(vm, "ls -A /opt")).toBe("guestwire");
  const { pid } = (await vm.stats()).agent;
  expect(await sh(vm, `readlink /proc/${pid}/exe`, { user: "root" })).toBe("/opt/guestwire/libexec/guestwire-agent");
}
