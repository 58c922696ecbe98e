import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  DEFAULT_LIMITS,
  type Defaults as DefaultsMessage,
  type InfoResponse,
  type LimitName,
  type LimitValues,
  type SetDefaultsRequestSchema,
  TreeTracking,
} from "@guestwire/protocol";
import type { DefaultsChange } from "../api/options.ts";
import type { BackendInfo, Defaults } from "../api/records.ts";
import { invalid } from "../error.ts";
import { whole64 } from "./numbers.ts";
import { toTime } from "./records.ts";

type DefaultsRequest = MessageInitShape<typeof SetDefaultsRequestSchema>;

const TREE_TRACKING: Record<number, BackendInfo["treeTracking"]> = {
  [TreeTracking.PROC]: "proc",
  [TreeTracking.CGROUP]: "cgroup",
};

export function toInfo(from: InfoResponse): BackendInfo {
  const names = Object.keys(DEFAULT_LIMITS) as LimitName[];
  return {
    name: from.name,
    version: from.version,
    protocolRevision: from.protocolRevision,
    instanceId: from.instanceId,
    firstInstanceId: from.firstInstanceId,
    capabilities: from.capabilities,
    limits: Object.fromEntries(names.map((name) => [name, Number(from.limits?.[name] ?? 0)])) as LimitValues,
    treeTracking: TREE_TRACKING[from.treeTracking] ?? null,
    defaults: toDefaults(from.defaults),
    kernelRelease: from.kernelRelease,
    machine: from.machine,
  };
}

export function toDefaults(from: DefaultsMessage | undefined): Defaults {
  return {
    envNames: from?.envNames ?? [],
    user: from?.user ?? "",
    workspace: from?.workspace ?? "",
    expiresAt: toTime(from?.expiresAt),
  };
}

export function defaultsRequest(change: DefaultsChange): DefaultsRequest {
  const variables = Object.entries(change.env ?? {});
  return {
    env: Object.fromEntries(variables.filter((pair): pair is [string, string] => typeof pair[1] === "string")),
    unsetEnv: variables.filter(([, value]) => value === null).map(([name]) => name),
    user: change.user,
    workspace: change.workspace,
    expiry: expiry(change),
  };
}

export function timestamp(field: string, date: Date): { seconds: bigint; nanos: number } {
  const ms = date instanceof Date ? date.getTime() : Number.NaN;
  if (Number.isNaN(ms)) throw invalid(field, `is ${String(date)}: give a valid Date`);
  const seconds = Math.floor(ms / 1000);
  return { seconds: BigInt(seconds), nanos: (ms - seconds * 1000) * 1e6 };
}

function expiry({ expiresAt, expiresInMs }: DefaultsChange): DefaultsRequest["expiry"] {
  if (expiresAt !== undefined && expiresInMs !== undefined) throw invalid("expiresAt", "excludes expiresInMs");
  if (expiresAt === null || expiresInMs === Number.POSITIVE_INFINITY) return { case: "neverExpires", value: true };
  if (expiresAt) return { case: "expiresAt", value: timestamp("expiresAt", expiresAt) };
  const value = whole64("expiresInMs", expiresInMs);
  return value === undefined ? undefined : { case: "expiresInMs", value };
}
