import { RLIMIT_INFINITY, RLIMIT_NAMES } from "@guestwire/linux";
import { DEFAULT_LIMITS, type LimitName, MIN_WINDOW_BYTES } from "@guestwire/protocol";
import * as v from "valibot";
import { LOG_LEVELS } from "../log.ts";

export const FEATURES = ["exec", "files", "tunnel"] as const;
export type Feature = (typeof FEATURES)[number];

export interface Setting<T> {
  schema: v.GenericSchema<unknown, T>;
  /** How a flag or variable spells it. A list is repeated or has commas; a switch takes no value as a flag. */
  form: "value" | "list" | "switch";
  placeholder: string;
  help: string;
}

const text = v.pipe(v.string(), v.nonEmpty("it is empty"));

function integer(min: number, max: number): v.GenericSchema<unknown, number> {
  const message = `give a whole number from ${min} to ${max}`;
  const digits = v.pipe(v.string(), v.digits(message), v.transform(Number));
  return v.pipe(
    v.union([v.number(), digits], message),
    v.integer(message),
    v.minValue(min, message),
    v.maxValue(max, message),
  );
}

const ULIMIT_FORM = "give NAME=SOFT or NAME=SOFT:HARD, where each limit is a whole number or unlimited";

/** As in `docker run --ulimit`, a single value is both the soft and the hard limit. */
const ulimit = v.pipe(
  v.string(ULIMIT_FORM),
  v.regex(/^\w+=(\d{1,19}|unlimited|-1)(:(\d{1,19}|unlimited|-1))?$/, ULIMIT_FORM),
  v.transform((entry) => {
    const [name = "", soft = "", hard = soft] = entry.split(/[=:]/);
    const amount = (limit: string): bigint => (/^\d+$/.test(limit) ? BigInt(limit) : RLIMIT_INFINITY);
    return { name, soft: amount(soft), hard: amount(hard) };
  }),
  v.check(({ name }) => RLIMIT_NAMES.some((known) => known === name), `name one of ${RLIMIT_NAMES.join(", ")}`),
  v.check(({ soft, hard }) => soft <= hard, "the soft limit is above the hard one"),
);

function value<T>(schema: v.GenericSchema<unknown, T>, placeholder: string, help: string): Setting<T> {
  return { schema, form: "value", placeholder, help };
}

function list<T>(item: v.GenericSchema<unknown, T>, placeholder: string, help: string): Setting<T[]> {
  return { schema: v.array(item, "give a list"), form: "list", placeholder, help };
}

function toggle(help: string): Setting<boolean> {
  const word = v.pipe(
    v.picklist(["true", "false", "1", "0"]),
    v.transform((each) => each === "true" || each === "1"),
  );
  return { schema: v.union([v.boolean(), word], "give true or false"), form: "switch", placeholder: "", help };
}

export const GENERAL = {
  listen: list(text, "ADDRESS", "vsock:[PORT] (the default), unix:/path, tcp:HOST:PORT or stdio:"),
  allowCid: list(integer(0, 2 ** 32 - 2), "CID", "who may call over vsock (default 2, the host)"),
  tokenFile: value(text, "FILE", "the bearer token that every call needs; or GUESTWIRE_AGENT_TOKEN"),
  tlsCert: value(text, "FILE", "a PEM certificate chain for TCP listeners"),
  tlsKey: value(text, "FILE", "its PEM private key"),
  disable: list(
    v.picklist(FEATURES, `give some of ${FEATURES.join(", ")}`),
    "LIST",
    `turn off some of ${FEATURES.join(", ")}`,
  ),
  workspace: value(text, "DIR", "the default working directory (default /workspace)"),
  keepWorkspaceOwner: toggle("never give that directory to the default user if it exists"),
  user: value(text, "USER", "the default user (default: the agent's own)"),
  env: list(
    v.pipe(v.string("give NAME=VALUE"), v.includes("=", "give NAME=VALUE")),
    "NAME=VALUE",
    "a default variable for commands",
  ),
  envFile: value(text, "FILE", "default variables for commands, over those of --env"),
  ulimit: list(ulimit, "NAME=SOFT[:HARD]", "a default rlimit for commands, such as nofile=4096 or core=0"),
  stateDir: value(text, "DIR", "keep records and used ids across restarts"),
  memoryDir: value(text, "DIR", "memory-backed storage for scripts and defaults (default /dev/shm)"),
  cgroupRoot: value(text, "DIR", 'a cgroup v2 for the agent to manage, or "delegated" for its own'),
  manageGuest: toggle("allow Shutdown and setting the clock, and shield the agent from the OOM killer"),
  shutdownCommand: value(
    text,
    "COMMAND",
    "what Shutdown runs, split at spaces (default poweroff, or reboot on Firecracker)",
  ),
  hangMs: value(
    integer(100, 2 ** 31 - 1),
    "N",
    "replace a serving process that is silent for this long (default 20000)",
  ),
  logLevel: value(
    v.picklist(LOG_LEVELS, `give one of ${LOG_LEVELS.join(", ")}`),
    "LEVEL",
    "debug, info (the default), warn or error",
  ),
};

const MINIMUMS: Partial<Record<LimitName, number>> = {
  retainBytes: 0,
  detachedRetainBytes: 0,
  watchIdleMs: 100,
  killGraceMs: 0,
  abandonAfterMs: 0,
  windowBytes: MIN_WINDOW_BYTES,
  memoryBudgetBytes: 2 * MIN_WINDOW_BYTES,
};

export const LIMITS = Object.fromEntries(
  Object.entries(DEFAULT_LIMITS).map(([name, standard]) => {
    const max = name === "memoryBudgetBytes" ? Number.MAX_SAFE_INTEGER : 2 ** 31 - 1;
    return [name, value(integer(MINIMUMS[name as LimitName] ?? 1, max), "N", `default ${standard}`)];
  }),
) as Record<LimitName, Setting<number>>;

/** Every setting, under its key in the config file. Flags and variables are spelled from that key. */
export const SETTINGS = { ...GENERAL, ...LIMITS };

export type SettingName = keyof typeof SETTINGS;
export type Settings = { [Name in SettingName]?: (typeof SETTINGS)[Name] extends Setting<infer T> ? T : never };

export function flagName(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}
