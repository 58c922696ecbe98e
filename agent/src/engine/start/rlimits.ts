import { RLIMIT_INFINITY, RLIMIT_NAMES, type Rlimit, spawn } from "@guestwire/linux";
import type { NamedRlimits } from "../../defaults.ts";
import { ownHardLimit } from "../../os/proc.ts";

/** Turns limits by name into the kernel's form. An absent value is unlimited. */
export function resolveRlimits(limits: NamedRlimits): Rlimit[] {
  return Object.entries(limits).map(([name, { soft = RLIMIT_INFINITY, hard = RLIMIT_INFINITY }]) => {
    const resource = (RLIMIT_NAMES as readonly string[]).indexOf(name);
    if (name !== "nofile" || hard !== RLIMIT_INFINITY) return { resource, soft, hard };
    // Linux refuses an unlimited number of open files, even to root. The nearest that it allows is the agent's own hard
    // limit.
    const most = ownHardLimit("open files");
    if (soft === RLIMIT_INFINITY) return { resource, soft: most, hard: most };
    return soft > most ? { resource, soft, hard: soft } : { resource, soft, hard: most };
  });
}

/** Throws if the kernel refuses one of the default limits, which would keep every command from starting. */
export async function tryDefaultRlimits(limits: NamedRlimits): Promise<void> {
  for (const [name, limit] of Object.entries(limits)) {
    const rlimits = resolveRlimits({ [name]: limit });
    // This start never runs anything, because "/" is a directory. It shows only whether the step that sets the limits
    // fails.
    const stdio = [undefined, undefined, undefined] as const;
    await new Promise<void>((resolve, reject) => {
      spawn({ paths: ["/"], argv: ["/"], env: [], cwd: "/", stdio, rlimits }, (outcome) => {
        if (outcome.kind !== "failed" || outcome.step !== "limits") return resolve();
        reject(new Error(`--ulimit ${name}: ${outcome.error.reason}; give less, or raise the agent's own hard limit`));
      });
    });
  }
}
