// `guestwire-agent --check`: reports what this guest lacks, and the effect of each lack. It changes nothing, and
// listens nowhere.
import { accessSync, closeSync, constants, existsSync, openSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { openPty } from "@guestwire/linux";
import { type AgentOptions, DEFAULT_MEMORY_DIR } from "../agent.ts";
import { tryDefaultRlimits } from "../engine/start/rlimits.ts";
import { availableControllers, CGROUP_MOUNT, findCgroupRoot, isCgroup2 } from "../engine/tree/cgroup-root.ts";
import { messageOf } from "../fault.ts";
import { SharedMemory } from "../memory/shared-memory.ts";
import { resolveLimits } from "../settings/limits.ts";
import { hasVmGenerationDevice } from "../snapshots/vm-generation.ts";
import { credentialsFor } from "../users/credentials.ts";
import { type Account, lookUpAccount } from "../users/look-up.ts";
import { DEFAULT_WORKSPACE, protectWorkspaceOwner } from "../workspace.ts";
import { tryFileCalls, tryKeeper, tryPidfds, tryStartInCgroup } from "./kernel.ts";
import { checkWorkspace } from "./workspace.ts";

interface Check {
  name: string;
  /** Throws an error that says what is lacking. */
  verify(): unknown;
  effect: string;
  /** True if the agent cannot serve without it. */
  fatal: boolean;
}

/** Returns the report, and whether the agent can serve with these settings. */
export async function checkGuest(options: AgentOptions): Promise<{ report: string; usable: boolean }> {
  resolveLimits(options.settings);
  let report = "";
  let usable = true;
  for (const { name, verify, effect, fatal } of listChecks(options)) {
    try {
      await verify();
      report += `ok       ${name}\n`;
    } catch (error) {
      usable &&= !fatal;
      report += `${fatal ? "MISSING" : "missing"}  ${name}: ${messageOf(error)}\n         effect: ${effect}\n`;
    }
  }
  return { report: `${report}note     restores: ${describeRestoreReports()}\n`, usable };
}

function listChecks({ settings, addresses }: AgentOptions): Check[] {
  const defaultUser = async (): Promise<Account | undefined> =>
    settings.user ? lookUpAccount(settings.user) : undefined;
  const rlimits = Object.fromEntries((settings.ulimit ?? []).map(({ name, ...limit }) => [name, limit]));
  return [
    {
      name: "/proc",
      verify: () => demand(existsSync("/proc/self/stat"), "it is not mounted"),
      effect: "the agent cannot start",
      fatal: true,
    },
    {
      name: "/dev/null",
      verify: () => accessSync("/dev/null"),
      effect: "commands without input cannot start; mount devtmpfs",
      fatal: true,
    },
    { name: "pidfds", verify: tryPidfds, effect: "commands cannot be stopped; use Linux 5.10 or later", fatal: true },
    { name: "keeper", verify: tryKeeper, effect: "the agent cannot start", fatal: true },
    { name: "shared memory", verify: () => new SharedMemory(), effect: "the agent cannot start", fatal: true },
    { name: "default user", verify: defaultUser, effect: "the agent cannot start", fatal: true },
    {
      name: "default rlimits",
      verify: () => tryDefaultRlimits(rlimits),
      effect: "the agent cannot start",
      fatal: true,
    },
    {
      name: "workspace",
      verify: async () => {
        const workspace = resolve(settings.workspace ?? DEFAULT_WORKSPACE);
        if (settings.keepWorkspaceOwner) protectWorkspaceOwner(workspace);
        await checkWorkspace(workspace, credentialsFor(await defaultUser()));
      },
      effect: "commands that give no cwd cannot write where they run, or cannot start; give --workspace",
      fatal: false,
    },
    {
      name: "file calls",
      verify: tryFileCalls,
      effect: "reading or changing files fails; use Linux 5.10 or later, and allow the call in any seccomp filter",
      fatal: false,
    },
    {
      name: "vsock",
      // The vsock core registers this device when it is loaded or built in.
      verify: () =>
        demand(
          existsSync("/sys/class/misc/vsock"),
          "the kernel shows no vsock support; load vmw_vsock_virtio_transport",
        ),
      effect: "only unix:, tcp: and stdio: listeners work",
      fatal: addresses.some(({ kind }) => kind === "vsock"),
    },
    {
      name: "cgroup v2",
      verify: () => checkCgroups(settings.cgroupRoot),
      effect:
        "memory, pids and cpus limits need their controllers; with no cgroup, a process that resets its rlimits, clears its environment and leaves its session can outlive a stop",
      fatal: false,
    },
    ...cgroupRootChecks(settings.cgroupRoot),
    {
      name: "devpts",
      verify: checkTerminals,
      effect: "terminals cannot start; mount devpts on /dev/pts",
      fatal: false,
    },
    {
      name: "script storage",
      verify: () => accessSync(settings.memoryDir ?? DEFAULT_MEMORY_DIR, constants.W_OK),
      effect: "scripts cannot start; mount a tmpfs there, or give --memory-dir",
      fatal: false,
    },
    {
      name: "/bin/sh",
      verify: () => accessSync("/bin/sh", constants.X_OK),
      effect: "shell strings and scripts must name another shell",
      fatal: false,
    },
    {
      name: "root",
      verify: () =>
        demand(process.getuid?.() === 0, "this check does not run as root, and takes the agent to run as it does"),
      effect: "commands cannot run as another user",
      fatal: false,
    },
  ];
}

function demand(condition: unknown, lack: string): asserts condition {
  if (!condition) throw new Error(lack);
}

function checkCgroups(setting: string | undefined): void {
  demand(
    setting,
    isCgroup2(CGROUP_MOUNT) ? "it is mounted, but no --cgroup-root is given" : `it is not mounted on ${CGROUP_MOUNT}`,
  );
  const root = findCgroupRoot(setting);
  demand(isCgroup2(root.path), `${root.path} is not a cgroup v2 directory`);
  const controllers = availableControllers(root);
  demand(controllers.length === 3, `of memory, pids and cpu, ${root.path} has ${controllers.join(" and ") || "none"}`);
}

/**
 * These checks are fatal, because an agent that is told to use cgroups does not run without them. The exception is
 * "delegated" on a guest without cgroup v2.
 */
function cgroupRootChecks(setting: string | undefined): Check[] {
  if (!setting || (setting === "delegated" && !isCgroup2(CGROUP_MOUNT))) return [];
  const checkFolder = (): void => {
    const { path } = findCgroupRoot(setting);
    demand(isCgroup2(path) || isCgroup2(dirname(path)), `${path} is not a cgroup v2 directory`);
  };
  return [
    { name: "--cgroup-root", verify: checkFolder, effect: "the agent cannot start", fatal: true },
    {
      name: "starts in a cgroup",
      verify: tryStartInCgroup,
      effect: "no command can start; allow clone3 in any seccomp filter, or leave out --cgroup-root",
      fatal: true,
    },
  ];
}

function describeRestoreReports(): string {
  const advice = "call Restored after each one";
  if (!hasVmGenerationDevice()) return `the kernel reports none, since it shows no VMGenID device; ${advice}`;
  try {
    closeSync(openSync("/dev/kmsg", "r"));
    return "the kernel reports them, through VMGenID";
  } catch (error) {
    return `the kernel reports them in its log, which the agent cannot read (${messageOf(error)}); ${advice}`;
  }
}

function checkTerminals(): void {
  const { master, slave } = openPty(80, 24);
  slave.close();
  master.close();
}
