// Builds the parts of the agent from its settings, and restores their state from the shared memory or the state
// directory.
import { resolve } from "node:path";
import type { ListenAddress } from "@guestwire/transport/listen";
import { readEnvFile } from "@guestwire/transport/settings-files";
import type { Defaults } from "./defaults.ts";
import { Engine, openState } from "./engine/engine.ts";
import { tryDefaultRlimits } from "./engine/start/rlimits.ts";
import { checkEnvironment } from "./engine/start/validate.ts";
import { Journal } from "./engine/state/journal.ts";
import { recover } from "./engine/state/recover.ts";
import { Cgroup } from "./engine/tree/cgroup.ts";
import { chooseCgroupRoot, prepareCgroupRoot } from "./engine/tree/cgroup-root.ts";
import { CgroupTracker } from "./engine/tree/cgroup-tracker.ts";
import { ProcTracker } from "./engine/tree/proc-tracker.ts";
import { Fault, messageOf } from "./fault.ts";
import { Files } from "./files/files.ts";
import { readOnce, sharedMemory } from "./keeper/inheritance.ts";
import { type Keeper, keeper } from "./keeper/keeper.ts";
import { log } from "./log.ts";
import { keepSpareDescriptors } from "./os/spare-descriptors.ts";
import { resolveLimits } from "./settings/limits.ts";
import type { Settings } from "./settings/schema.ts";
import { Restores } from "./snapshots/restores.ts";
import { Capabilities } from "./system/capabilities.ts";
import { protectFromOom } from "./system/guest.ts";
import { Management } from "./system/management.ts";
import { OverridesFile } from "./system/overrides.ts";
import { preparePowerOff } from "./system/power-off.ts";
import { Listeners } from "./tunnel/listeners.ts";
import { lookUpAccount } from "./users/look-up.ts";
import { DEFAULT_WORKSPACE, ensureWorkspace, protectWorkspaceOwner } from "./workspace.ts";

export const DEFAULT_MEMORY_DIR = "/dev/shm";
/** The pause before the guest powers off, in which the answers that the shutdown has caused can reach their callers. */
const POWER_OFF_DELAY_MS = 250;
/** The pause before the serving process exits on purpose, in which the call that asked for that can be answered. */
const RESTART_DELAY_MS = 50;
const POWERING_OFF_KEY = "powering-off";

export interface AgentOptions {
  settings: Settings;
  addresses: readonly ListenAddress[];
  token: string | undefined;
}

/** Everything that the RPC layer serves. */
export interface Agent {
  readonly engine: Engine;
  readonly keeper: Keeper;
  readonly capabilities: Capabilities;
  readonly files: Files;
  readonly listeners: Listeners;
  readonly management: Management;
  readonly restores: Restores;
  /** The agent serves a single connection on its stdin and stdout, and ends when that closes. */
  readonly private: boolean;
  /** Refuses new starts, and stops every execution. */
  stop(): Promise<void>;
  /**
   * Begins to stop every execution and power the guest off, and returns at once. Throws if the guest cannot be powered
   * off.
   */
  powerOff(): void;
  /** Ends this serving process in a moment, so that the keeper starts the next. */
  restartServingProcess(): void;
}

export async function createAgent({ settings, addresses, token }: AgentOptions): Promise<Agent> {
  const limits = resolveLimits(settings);
  const memoryDirectory = resolve(settings.memoryDir ?? DEFAULT_MEMORY_DIR);
  const rlimits = Object.fromEntries((settings.ulimit ?? []).map(({ name, ...limit }) => [name, limit]));
  const defaults: Defaults = {
    env: {
      ...Object.fromEntries((settings.env ?? []).map((entry) => entry.split(/=(.*)/s, 2))),
      ...readOnce("env-file", () => (settings.envFile ? readEnvFile(settings.envFile) : {})),
    },
    user: settings.user ?? "",
    workspace: resolve(settings.workspace ?? DEFAULT_WORKSPACE),
    rlimits,
  };
  checkEnvironment(defaults.env, limits);
  if (settings.keepWorkspaceOwner) protectWorkspaceOwner(defaults.workspace);
  const memory = sharedMemory();
  // Only the first serving process checks the defaults. A later one must come up whatever has changed in the guest,
  // because running commands depend on it.
  if (!memory.inherited) {
    if (defaults.user) await lookUpAccount(defaults.user);
    await tryDefaultRlimits(rlimits);
  }

  keepSpareDescriptors();
  // This comes before anything that changes the guest, because it throws if another agent is using the state directory.
  const state = openState(limits, memory, settings.stateDir ? new Journal(settings.stateDir, keeper().pid) : undefined);
  const { cgroupPath, controllers } = readOnce("cgroups", () => {
    const root = chooseCgroupRoot(settings.cgroupRoot);
    return { cgroupPath: root?.path, controllers: root ? prepareCgroupRoot(root) : [] };
  });
  const cgroups = cgroupPath ? new CgroupTracker(new Cgroup(cgroupPath)) : undefined;
  const daemons = memory.inherited ? new Map() : await recover(state.stored, cgroups, limits.killGraceMs);

  const engine = new Engine(
    {
      limits,
      defaults,
      spawnTimeoutMs: settings.maxTimeoutMs,
      tracker: cgroups ?? new ProcTracker(),
      scriptDirectory: memoryDirectory,
      stateDirectory: settings.stateDir,
      resetOomScore: protectFromOom(settings.manageGuest ?? false),
    },
    state,
    daemons,
  );
  const overrides = settings.stateDir ? new OverridesFile(settings.stateDir, memoryDirectory) : undefined;
  const restores = new Restores(engine);
  const management = new Management(engine, restores, { defaults, token }, overrides);
  try {
    const { workspace, user } = engine.defaults;
    if (!memory.inherited) ensureWorkspace(workspace, user ? await lookUpAccount(user) : undefined);
  } catch (error) {
    log("warn", "no-workspace", { error: messageOf(error), effect: "only commands that give a cwd can start" });
  }

  const isPrivate = addresses.some(({ kind }) => kind === "stdio");
  if (!isPrivate) restores.watchKernel();
  const capabilities = new Capabilities(settings, { private: isPrivate, root: process.getuid?.() === 0, controllers });
  const files = new Files(engine, capabilities, settings.stateDir);
  await files.recover();
  const listeners = new Listeners(engine, capabilities, keeper().descriptors, addresses.length);
  const stop = async (): Promise<void> => {
    engine.closed = new Fault("UNAVAILABLE", "the agent is shutting down");
    await Promise.all([engine.stopAll("shutdown"), files.stop(), listeners.stop(engine.closed)]);
    await cgroups?.close(limits.killGraceMs);
  };
  const powerOff = (): void => {
    const run = preparePowerOff(settings.shutdownCommand);
    log("info", "powering-off");
    memory.settings.set(POWERING_OFF_KEY, true);
    stop()
      .then(() => new Promise((done) => setTimeout(done, POWER_OFF_DELAY_MS)))
      .then(run)
      .catch((error) => log("error", "power-off-failed", { error: messageOf(error) }))
      .finally(() => memory.settings.delete(POWERING_OFF_KEY));
  };
  if (memory.settings.get(POWERING_OFF_KEY)) setImmediate(powerOff);
  const restartServingProcess = (): void => void setTimeout(() => process.exit(0), RESTART_DELAY_MS);
  const parts = { engine, keeper: keeper(), management, restores, capabilities, listeners, files };
  return { ...parts, private: isPrivate, stop, powerOff, restartServingProcess };
}
