import { type ParseArgsConfig, parseArgs } from "node:util";
import { readText } from "@guestwire/transport/settings-files";
import * as v from "valibot";
import { messageOf } from "../fault.ts";
import { flagName, SETTINGS, type SettingName, type Settings } from "./schema.ts";

const PREFIX = "GUESTWIRE_AGENT_";
const NAMES = Object.keys(SETTINGS) as SettingName[];

export interface Invocation {
  action: "serve" | "check" | "help" | "version" | { relay: string };
  settings: Settings;
  /** The token from the environment. There is no flag for it, because `ps` would show a flag. */
  token: string | undefined;
}

/** One setting from one source: its name as the user spelled it, the setting that this means if any, and its value. */
type Given = [spelled: string, name: SettingName | undefined, value: unknown];

/** Reads a settings file by calling `read`, or returns what an earlier read under this name returned. */
export type ReadOnce = <T>(name: string, read: () => T) => T;

export const readAnew: ReadOnce = (_name, read) => read();

/**
 * Flags override environment variables, which override the config file. `readOnce` is used only if the agent is going
 * to serve.
 */
export function readInvocation(args: string[], env: NodeJS.ProcessEnv, readOnce = readAnew): Invocation {
  const options: NonNullable<ParseArgsConfig["options"]> = {
    config: { type: "string" },
    relay: { type: "string" },
    check: { type: "boolean" },
    help: { type: "boolean", short: "h" },
    version: { type: "boolean" },
  };
  for (const name of NAMES) {
    const { form } = SETTINGS[name];
    options[flagName(name)] = { type: form === "switch" ? "boolean" : "string", multiple: form === "list" };
  }
  const { config, relay, check, help, version, ...flags } = parseArgs({ args, options }).values;
  if (help || version) return { action: help ? "help" : "version", settings: {}, token: undefined };
  if (typeof relay === "string") return { action: { relay }, settings: {}, token: undefined };

  // Values are trimmed, because a variable that came from a file with CRLF line ends has a trailing CR.
  const trimmed = Object.fromEntries(Object.entries(env).map(([name, value]) => [name, value?.trim()]));
  const { [`${PREFIX}TOKEN`]: token, [`${PREFIX}CONFIG`]: configVariable, ...variables } = trimmed;
  const file = typeof config === "string" ? config : configVariable;
  const readConfig = (): { path: string; text: string } | null =>
    file ? { path: file, text: readText("config file", file) } : null;
  const found = (check ? readAnew : readOnce)("config", readConfig);
  const given = [...(found ? fromFile(found.path, found.text) : []), ...fromVariables(variables), ...fromFlags(flags)];
  if (token === "") throw new Error(`${PREFIX}TOKEN is empty: give a token, or unset it`);
  return { action: check ? "check" : "serve", settings: merge(given.map(checked)), token };
}

/**
 * The last value of a setting wins. The values of `env` accumulate instead, so that a flag can change one of an image's
 * variables and keep the rest.
 */
function merge(values: [SettingName, unknown][]): Settings {
  const env = values.flatMap(([name, value]) => (name === "env" ? (value as string[]) : []));
  return { ...Object.fromEntries(values), ...(env.length > 0 && { env }) };
}

function checked([spelled, name, value]: Given): [SettingName, unknown] {
  if (!name) throw new Error(`${spelled} is not a setting: --help lists them`);
  const result = v.safeParse(SETTINGS[name].schema, value);
  if (result.success) return [name, result.output];
  // The value of `env` is not shown, because it may hold a secret.
  const shown = name === "env" ? "not valid" : JSON.stringify(value);
  throw new Error(`${spelled} is ${shown}: ${result.issues[0].message}`);
}

function fromFile(path: string, text: string): Given[] {
  let content: unknown;
  try {
    content = JSON.parse(text);
  } catch (error) {
    const rule = "it may have no comment, no comma after the last entry, and only straight double quotes";
    throw new Error(`the config file ${path} is not JSON (${messageOf(error)}): ${rule}`);
  }
  if (typeof content !== "object" || content === null || Array.isArray(content))
    throw new Error(`the config file ${path} must hold a JSON object`);
  return Object.entries(content).map(([key, value]) => {
    const name = NAMES.find((each) => each === key);
    return [`${JSON.stringify(key)} in ${path}`, name, typeof value === "string" ? split(name, value) : value];
  });
}

function fromVariables(env: NodeJS.ProcessEnv): Given[] {
  const ours = Object.entries(env).filter(([variable]) => variable.startsWith(PREFIX));
  return ours.map(([variable, value = ""]) => {
    const name = NAMES.find((each) => PREFIX + flagName(each).toUpperCase().replaceAll("-", "_") === variable);
    return [variable, name, split(name, value)];
  });
}

function fromFlags(flags: Record<string, unknown>): Given[] {
  return Object.entries(flags).map(([flag, value]) => {
    const name = NAMES.find((each) => flagName(each) === flag);
    // These two flags are not split at commas, because a socket's path or a variable's value may contain one. They can
    // be repeated instead.
    const hasCommas = Array.isArray(value) && name !== "listen" && name !== "env";
    return [`--${flag}`, name, hasCommas ? split(name, value.join(",")) : value];
  });
}

function split(name: SettingName | undefined, value: string): string | string[] {
  if (!name || SETTINGS[name].form !== "list") return value;
  return value
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}
