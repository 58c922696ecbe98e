// Helpers and checks that work on any guest, for the tests that boot one.
import type { ExecSettings, VM } from "@guestwire/client";
import { formatSummary, runConformance } from "@guestwire/conformance";
import { expect } from "vitest";
import type { QemuVM } from "../src/index.ts";
import { TOKEN } from "./images.ts";

/** Options for `expect.poll`. They are generous, because an emulated guest on a busy host is slow. */
export const PATIENTLY = { timeout: 120_000, interval: 200 };

/** Runs a shell line that must succeed, and returns its output without the last newline. */
export async function sh(vm: VM, line: string, settings: ExecSettings = {}): Promise<string> {
  const { exit, stdout, stderr } = await vm.execShell(line, { login: false, ...settings });
  expect(exit, `${line}\n${Buffer.from(stderr)}`).toEqual({ kind: "exited", code: 0 });
  return Buffer.from(stdout).toString().trimEnd();
}

/** Every process of the guest, read from /proc with the shell's builtins. */
export async function processes(vm: QemuVM) {
  const table = await sh(vm, 'for f in /proc/[0-9]*/stat; do read -r line <$f && echo "$line"; done 2>/dev/null; :');
  return [...table.matchAll(/^(\d+) \((.*)\) (\S) /gm)].map(([, pid, name, state]) => ({
    pid: Number(pid),
    name,
    state,
  }));
}

export async function countProcesses(vm: QemuVM, name: string): Promise<number> {
  return (await processes(vm)).filter((process) => process.name === name).length;
}

/** `lacks` names the programs that the image does not have. A case that needs one is unsupported. */
export async function expectConformance(
  vm: QemuVM,
  { select, lacks = [] }: { select?: string[]; lacks?: string[] } = {},
): Promise<void> {
  const report = await runConformance({
    backend: { target: vm.target, token: TOKEN },
    select,
    // This case has to wait for longer than id_memory_ms, so the host's tests run it on an agent where that is short.
    skip: ["remembering/chosen-id"],
    exclusive: true,
    // The run takes minutes, so each failure is printed at once.
    onResult: ({ name, verdict, reason }) => verdict !== "passed" && console.error(`${name}: ${verdict}: ${reason}`),
  });
  expect(report.ok, `${formatSummary(report)}\nThe console:\n${vm.consoleTail(30)}`).toBe(true);
  // An agent that is installed by guestwire and has the settings of `writeSettings` declares every capability, so every
  // other case must pass.
  const excuses = ["needs --slow", ...lacks.map((program) => `the guest has no ${program}`)];
  const others = report.results.filter(({ verdict, reason = "" }) => verdict !== "passed" && !excuses.includes(reason));
  expect(others.map(({ name, reason }) => `${name}: ${reason}`)).toEqual([]);
}

/** Has a program kill its parent, which is the keeper, and checks that the whole agent restarts. */
export async function expectRestart(vm: QemuVM): Promise<void> {
  const before = vm.info.instanceId;
  const child = await vm.spawn({
    command: "sh",
    args: ["-c", "echo once >> /tmp/runs; sleep 1000 & read go; kill -9 $PPID; wait"],
  });
  await expect.poll(() => countProcesses(vm, "sleep"), PATIENTLY).toBe(1);
  // The agent may die before it has answered this write.
  child.stdin
    .getWriter()
    .write("\n")
    .catch(() => {});
  expect(await child.result).toMatchObject({ status: "interrupted", exit: null });
  await expect(child.exit).rejects.toMatchObject({ code: "INTERRUPTED" });
  expect((await vm.refreshInfo()).instanceId).not.toBe(before);
  expect(await sh(vm, "cat /tmp/runs; rm /tmp/runs")).toBe("once");
  await expect.poll(() => countProcesses(vm, "sleep"), PATIENTLY).toBe(0);
}

/**
 * Runs `max_running` programs at once. Each takes three pipes and a pidfd in the agent, which adds up to more than the
 * kernel's default limit on descriptors.
 */
export async function expectMaxRunningFits(vm: QemuVM): Promise<void> {
  const { maxRunning } = (await vm.refreshInfo()).limits;
  expect(maxRunning).toBe(1024);
  const children = [];
  while (children.length < maxRunning) {
    children.push(...(await Promise.all(Array.from({ length: 8 }, () => vm.spawn({ command: "cat" })))));
  }
  await expect(vm.exec({ command: "true" })).rejects.toMatchObject({ detail: { limit: "max_running" } });
  while (children.length > 0) {
    const finish = async (child) => {
      await child.stdin.close();
      expect(await child.result).toMatchObject({ status: "exited", exit: { code: 0 } });
    };
    await Promise.all(children.splice(0, 8).map(finish));
  }
}

export async function expectPowerOff(vm: QemuVM): Promise<void> {
  await vm.shutdown();
  expect(await vm.ended, vm.consoleTail(30)).toBe("powered-off");
}
