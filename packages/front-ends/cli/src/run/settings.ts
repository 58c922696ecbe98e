import type { StreamSettings } from "@guestwire/client";
import type { RunOptions } from "./options.ts";

/** The client's settings for the options of a start. */
export async function settingsOf(options: RunOptions): Promise<StreamSettings> {
  const { id, memory, pids, cpus, ulimit, detach } = options;
  return {
    id,
    name: options.name,
    cwd: options.cwd,
    env: { ...(await readEnvFiles(options.envFile ?? [])), ...options.env },
    user: options.user,
    labels: options.label,
    timeoutMs: options.timeout,
    limits:
      (memory ?? pids ?? cpus ?? ulimit) === undefined
        ? undefined
        : { memoryBytes: memory, pids, cpus, rlimits: ulimit },
    retainBytes: options.retain,
    mergeStderr: options.mergeStderr,
    afterExit: options.afterExit ?? "leave",
    detached: detach,
    // With the id as the owner's key, a repeat of the command line resumes as the same owner instead of being refused.
    ownerKey: detach ? undefined : id,
  };
}

async function readEnvFiles(paths: string[]): Promise<Record<string, string>> {
  if (paths.length === 0) return {};
  const { readEnvFile } = await import("@guestwire/transport/settings-files");
  return Object.assign({}, ...paths.map((path) => readEnvFile(path)));
}
