// The profiles: named sets of capabilities and minimum limits. A test compares them with the tables in the
// specification's section "Profiles".
import type { Capability, InfoResponse, LimitValues } from "@guestwire/protocol";
import { SetupError } from "../backend/adapter.ts";

const [KiB, MiB] = [2 ** 10, 2 ** 20];
const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];

/** What a profile adds to the one that it includes. Once released it never changes: add a new version. */
export interface Profile {
  /** The name with its version, such as "core/1". */
  name: string;
  includes?: string;
  capabilities: Capability[];
  limits: Partial<LimitValues>;
}

/** From the lowest to the highest. */
export const PROFILES: readonly Profile[] = [
  {
    name: "exec/1",
    capabilities: ["oneshot"],
    limits: {
      maxArgs: 1024,
      maxArgBytes: 32 * KiB,
      maxArgsTotalBytes: 128 * KiB,
      maxEnvVars: 256,
      maxEnvVarBytes: 32 * KiB,
      maxEnvTotalBytes: 128 * KiB,
      maxExecStdinBytes: MiB,
      execOutputBytes: 64 * KiB,
      maxExecOutputBytes: MiB,
      maxMessageBytes: 2 * MiB,
      maxRunning: 16,
      maxFinished: 64,
      execTimeoutMs: MINUTE,
      maxTimeoutMs: HOUR,
      maxKillGraceMs: 10 * SECOND,
      idMemoryMs: MINUTE,
    },
  },
  {
    name: "core/1",
    includes: "exec/1",
    capabilities: ["exec"],
    limits: {
      maxScriptBytes: 32 * KiB,
      windowBytes: 64 * KiB,
      retainBytes: 64 * KiB,
      maxRetainBytes: MiB,
      maxWaitMs: 30 * SECOND,
      maxStreams: 100,
    },
  },
  {
    name: "resumable/1",
    includes: "core/1",
    capabilities: ["attach", "confirm", "detach", "records", "resume"],
    limits: { abandonAfterMs: MINUTE, detachedRetainBytes: MiB, maxLabels: 8, maxLabelBytes: 64, maxConnections: 16 },
  },
  {
    name: "full/1",
    includes: "resumable/1",
    capabilities: [
      "bytes",
      "names",
      "outlive",
      "ready",
      "screen",
      "script",
      "sessions",
      "terminal",
      "truncate",
      "user",
      "limits.rlimits",
      "files",
      "files.edit",
      "files.find",
      "files.sync",
      "files.watch",
      "tunnel",
      "tunnel.reverse",
      "stats",
      "restored",
      "snapshots",
      "defaults",
    ],
    limits: {
      maxUploads: 8,
      maxTunnels: 32,
      maxSessions: 16,
      maxSessionBytes: 64 * KiB,
      maxWatches: 8,
    },
  },
];

/** Looks a profile up by name. A name without a version means the newest version. */
export function findProfile(name: string): Profile {
  const found = PROFILES.findLast((profile) => profile.name === name || profile.name.split("/")[0] === name);
  if (found) return found;
  throw new SetupError(`there is no profile "${name}": choose from ${PROFILES.map((each) => each.name).join(", ")}`);
}

/** Lists, as sentences, the capabilities and limits that `info` lacks for `profile`. */
export function shortcomings(profile: Profile, info: InfoResponse): string[] {
  const parts = withIncluded(profile);
  const declared = info.capabilities.includes("exec") ? [...info.capabilities, "oneshot"] : info.capabilities;
  const undeclared = parts
    .flatMap(({ capabilities }) => capabilities)
    .filter((capability) => !declared.includes(capability))
    .map((capability) => (capability === "oneshot" ? "oneshot or exec" : capability));
  const least: Partial<LimitValues> = Object.assign({}, ...parts.map(({ limits }) => limits));
  const small = Object.entries(least).flatMap(([name, wanted]) => {
    const value = Number(info.limits?.[name as keyof LimitValues] ?? 0);
    const field = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    return value < wanted ? [`Its ${field} is ${value}, and must be at least ${wanted}.`] : [];
  });
  return [...(undeclared.length > 0 ? [`It does not declare ${undeclared.join(", ")}.`] : []), ...small];
}

function withIncluded(profile: Profile): Profile[] {
  return [...(profile.includes ? withIncluded(findProfile(profile.includes)) : []), profile];
}
