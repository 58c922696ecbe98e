import { mkdirSync, readFileSync, statfsSync } from "node:fs";
import { join, resolve } from "node:path";
import { log } from "../../log.ts";
import { Cgroup } from "./cgroup.ts";

export const CGROUP_MOUNT = "/sys/fs/cgroup";
const CGROUP2_SUPER_MAGIC = 0x63677270;
const CONTROLLERS = ["memory", "pids", "cpu"] as const;
export type Controller = (typeof CONTROLLERS)[number];

export function isCgroup2(path: string): boolean {
  try {
    return statfsSync(path).type === CGROUP2_SUPER_MAGIC;
  } catch {
    return false;
  }
}

/** The directory that `--cgroup-root` names: a path, or "delegated" for the agent's own cgroup. */
export function findCgroupRoot(setting: string): Cgroup {
  if (setting !== "delegated") return new Cgroup(resolve(setting));
  const own = /^0::(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1];
  if (own === undefined) throw new Error("--cgroup-root delegated: the agent is in no cgroup v2");
  return new Cgroup(join(CGROUP_MOUNT, own));
}

/**
 * One systemd unit serves every guest, so "delegated" is no error where systemd uses cgroup v1 or both versions. The
 * agent then runs without cgroups.
 */
export function chooseCgroupRoot(setting: string | undefined): Cgroup | undefined {
  if (setting === "delegated" && !isCgroup2(CGROUP_MOUNT)) {
    log("warn", "no-cgroups", {
      error: `${CGROUP_MOUNT} is not cgroup v2`,
      effect: "executions get no cgroups, and so no limits on memory, pids or cpus",
    });
    return undefined;
  }
  return setting ? findCgroupRoot(setting) : undefined;
}

export function availableControllers(root: Cgroup): Controller[] {
  const available = root.read("cgroup.controllers")?.split(/\s/) ?? [];
  return CONTROLLERS.filter((name) => available.includes(name));
}

/** Makes `root` ready to hold a cgroup for each execution, and returns the controllers that they will have. */
export function prepareCgroupRoot(root: Cgroup): Controller[] {
  if (isCgroup2(join(root.path, ".."))) mkdirSync(root.path, { recursive: true });
  if (!isCgroup2(root.path)) throw new Error(`--cgroup-root: ${root.path} is not a cgroup v2 directory`);
  // A cgroup that holds processes cannot enable controllers for its children, so the agent moves itself into a leaf.
  const leaf = new Cgroup(join(root.path, "agent"));
  for (const pid of root.pids().filter((each) => each === process.pid || each === process.ppid)) {
    mkdirSync(leaf.path, { recursive: true });
    leaf.write("cgroup.procs", pid);
  }
  const controllers = availableControllers(root);
  if (controllers.length > 0) root.write("cgroup.subtree_control", controllers.map((name) => `+${name}`).join(" "));
  return controllers;
}
