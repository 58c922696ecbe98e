// `--check`: what this guest lacks, and what follows from it. It only looks, and opens no socket.
import { accessSync, constants, existsSync } from "node:fs";
import { release } from "node:os";
import { openPidfd, openPty } from "@guestwire/linux";
import { type AgentOptions, DEFAULT_MEMORY_DIR } from "./agent.ts";
import { availableControllers, CGROUP_MOUNT, findCgroupRoot, isCgroup2 } from "./engine/tree/cgroup-root.ts";
import { messageOf } from "./fault.ts";
import { resolveLimits } from "./settings/limits.ts";

interface Check {
  name: string;
  /** Throws what is lacking. */
  look(): void;
  effect: string;
  /** The agent cannot serve without it. */
  fatal: boolean;
}

/** Returns the report, and whether the agent can serve with these settings. */
export function checkGuest({ settings, addresses }: AgentOptions): { report: string; usable: boolean } {
  resolveLimits(settings);
  const checks: Check[] = [
    { name: "kernel", look: lookAtKernel, effect: "no command can start", fatal: true },
    {
      name: "/proc",
      look: () => demand(existsSync("/proc/self/stat"), "it is not mounted"),
      effect: "the agent cannot start",
      fatal: true,
    },
    {
      name: "/dev/null",
      look: () => accessSync("/dev/null"),
      effect: "commands without input cannot start; mount devtmpfs",
      fatal: true,
    },
    {
      name: "vsock",
      // The vsock core registers this device when it is loaded or built in.
      look: () =>
        demand(
          existsSync("/sys/class/misc/vsock"),
          "the kernel shows no vsock support; load vmw_vsock_virtio_transport",
        ),
      effect: "only unix:, tcp: and stdio: listeners work",
      fatal: addresses.some(({ kind }) => kind === "vsock"),
    },
    {
      name: "cgroup v2",
      look: () => lookAtCgroups(settings.cgroupRoot),
      effect:
        "memory, pids and cpus limits need their controllers; with no cgroup, a process that resets its rlimits, clears its environment and leaves its session can outlive a stop",
      fatal: false,
    },
    { name: "devpts", look: lookAtTerminals, effect: "terminals cannot start; mount devpts on /dev/pts", fatal: false },
    {
      name: "script storage",
      look: () => accessSync(settings.memoryDir ?? DEFAULT_MEMORY_DIR, constants.W_OK),
      effect: "scripts cannot start; mount a tmpfs there, or give --memory-dir",
      fatal: false,
    },
    {
      name: "/bin/sh",
      look: () => accessSync("/bin/sh", constants.X_OK),
      effect: "shell strings and scripts must name another shell",
      fatal: false,
    },
    {
      name: "root",
      look: () => demand(process.getuid?.() === 0, "the agent is not root"),
      effect: "commands cannot run as another user",
      fatal: false,
    },
  ];
  let usable = true;
  const lines = checks.map(({ name, look, effect, fatal }) => {
    try {
      look();
      return `ok       ${name}\n`;
    } catch (error) {
      usable &&= !fatal;
      return `${fatal ? "MISSING" : "missing"}  ${name}: ${messageOf(error)}\n         effect: ${effect}\n`;
    }
  });
  return { report: lines.join(""), usable };
}

function demand(condition: unknown, lack: string): asserts condition {
  if (!condition) throw new Error(lack);
}

function lookAtKernel(): void {
  const [major = 0, minor = 0] = release().split(".").map(Number);
  demand(major > 5 || (major === 5 && minor >= 10), `Linux ${release()} is older than 5.10`);
  openPidfd(process.pid).close();
}

function lookAtCgroups(setting: string | undefined): void {
  demand(
    setting,
    isCgroup2(CGROUP_MOUNT) ? "it is mounted, but no --cgroup-root is given" : `it is not mounted on ${CGROUP_MOUNT}`,
  );
  const root = findCgroupRoot(setting);
  demand(isCgroup2(root.path), `${root.path} is not a cgroup v2 directory`);
  const controllers = availableControllers(root);
  demand(controllers.length === 3, `of memory, pids and cpu, ${root.path} has ${controllers.join(" and ") || "none"}`);
}

function lookAtTerminals(): void {
  const { master, slave } = openPty(80, 24);
  slave.close();
  master.close();
}
