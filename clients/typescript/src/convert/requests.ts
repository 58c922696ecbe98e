import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  AfterExit,
  type Capability,
  type ExecRequestSchema,
  Overflow,
  type ResourceLimitsSchema,
  type SpawnRequestSchema,
} from "@guestwire/protocol";
import type {
  ExecOptions,
  InSession,
  Program,
  ResourceLimits,
  Script,
  StartSettings,
  StreamSettings,
} from "../api/options.ts";
import { invalid } from "../error.ts";
import { whole, whole64, wholeMs } from "./numbers.ts";
import { checkWellFormed } from "./text.ts";

type Plain<Init> = Exclude<Init, { $typeName: string }>;
export type ExecInit = Plain<MessageInitShape<typeof ExecRequestSchema>>;
export type SpawnInit = Plain<MessageInitShape<typeof SpawnRequestSchema>>;
type StartInit = Omit<ExecInit & SpawnInit, "$typeName"> & { requiredCapabilities: Capability[] };

const AFTER_EXIT = { leave: AfterExit.LEAVE, follow: AfterExit.FOLLOW, kill: AfterExit.KILL };
const OVERFLOW = { stop: Overflow.STOP, truncate: Overflow.TRUNCATE };
const encoder = new TextEncoder();

export function toBytes(field: string, data: string | Uint8Array): Uint8Array {
  if (data instanceof Uint8Array) return data;
  if (typeof data !== "string") throw invalid(field, `is of type ${typeof data}: give a string or a Uint8Array`);
  checkWellFormed(field, data);
  return encoder.encode(data);
}

/**
 * Copies the caller's bytes. A request is encoded later, and again on a retry, when the buffer may have been reused.
 */
export function copyOf(field: string, data: string | Uint8Array): Uint8Array {
  const bytes = toBytes(field, data);
  return bytes === data ? new Uint8Array(bytes) : bytes;
}

export function choice<Value>(field: string, name: string | undefined, from: Record<string, Value>): Value | undefined {
  if (name === undefined) return undefined;
  if (Object.hasOwn(from, name)) return from[name];
  throw invalid(field, `is ${JSON.stringify(name)}: give one of ${Object.keys(from).join(", ")}`);
}

export function execRequest(options: ExecOptions): ExecInit {
  const request = startRequest(options);
  if (options.stdin !== undefined) request.stdin = copyOf("stdin", options.stdin);
  request.maxOutputBytes = whole64("maxOutputBytes", options.maxOutputBytes);
  request.onOverflow = choice("onOverflow", options.onOverflow, OVERFLOW);
  if (options.onOverflow === "truncate") request.requiredCapabilities.push("truncate");
  return request;
}

export function spawnRequest(
  options: StreamSettings & InSession & Partial<Script>,
  input: Pick<SpawnInit, "openStdin" | "terminal">,
): SpawnInit {
  const request = Object.assign(startRequest(options), input);
  request.retainBytes = whole64("retainBytes", options.retainBytes);
  if (input.terminal) request.requiredCapabilities.push("terminal");
  if (options.detached) request.requiredCapabilities.push("detach");
  if (options.detached && options.ownerKey) throw invalid("ownerKey", "excludes detached, which means no owner");
  return request;
}

/**
 * Builds the fields that Exec and Spawn share. An older backend would silently drop the fields that it does not know,
 * so the request lists every capability that it relies on, and such a backend refuses it instead.
 */
function startRequest(options: StartSettings & InSession & Partial<Program & Script>): StartInit {
  const { cwd, script, abandonAfterMs, session, background } = options;
  // A session has its own shell, so the request carries only the line, and no command.
  const line = session === undefined ? undefined : shellLineOf(options);
  const { command, args = [], shellText }: Partial<Program> = line === undefined ? options : {};
  const never = abandonAfterMs === Number.POSITIVE_INFINITY;
  const noTimeout = options.timeoutMs === Number.POSITIVE_INFINITY;
  const needs: Capability[] = [];
  const request: StartInit = {
    env: withoutUndefined(options.env),
    labels: withoutUndefined(options.labels),
    user: options.user,
    generatedId: options.id === undefined || options.generatedId,
    name: options.name,
    shellText,
    timeoutMs: noTimeout ? undefined : wholeMs("timeoutMs", options.timeoutMs),
    noTimeout,
    killGraceMs: wholeMs("killGraceMs", options.killGraceMs),
    afterExit: choice("afterExit", options.afterExit, AFTER_EXIT),
    mergeStderr: options.mergeStderr,
    limits: options.limits && limitsRequest(options.limits, needs),
    abandonAfterMs: never ? undefined : wholeMs("abandonAfterMs", abandonAfterMs),
    neverAbandon: never,
    requiredCapabilities: needs,
  };
  if (typeof command === "string") request.command = command;
  else if (command !== undefined) request.commandBytes = copyOf("command", command);
  if (args.every((arg) => typeof arg === "string")) request.args = [...args];
  else request.argsBytes = args.map((arg, index) => copyOf(`args[${index}]`, arg));
  if (typeof cwd === "string") request.cwd = cwd;
  else if (cwd !== undefined) request.cwdBytes = copyOf("cwd", cwd);
  if (request.commandBytes || request.argsBytes || request.cwdBytes) needs.push("bytes");
  if (script !== undefined) {
    request.script = copyOf("script", script);
    needs.push("script");
  }
  if (options.scriptArgs) request.scriptArgs = [...options.scriptArgs];
  if (options.user) needs.push("user");
  if (options.name === "") throw invalid("name", "is empty: give a name, or leave it out");
  if (options.name) needs.push("names");
  if (session !== undefined) {
    request.session = { name: session, line: line === undefined ? undefined : copyOf("command", line), background };
    needs.push("sessions");
  } else if (background) {
    throw invalid("background", "is for a line in a session: give session too, or use detached");
  }
  if (Object.keys(request.labels ?? {}).length > 0) needs.push("records");
  return request;
}

/** Returns the shell line, if the program is a shell that was given one. */
export function shellLineOf({ shellText, script, args }: Partial<Program & Script>): string | Uint8Array | undefined {
  return shellText && script === undefined ? args?.[1] : undefined;
}

export function withoutUndefined(from: StartSettings["env"]): Record<string, string> | undefined {
  if (!from) return undefined;
  return Object.fromEntries(Object.entries(from).filter((pair): pair is [string, string] => pair[1] !== undefined));
}

function limitsRequest(limits: ResourceLimits, needs: Capability[]): MessageInitShape<typeof ResourceLimitsSchema> {
  const rlimits = Object.entries(limits.rlimits ?? {})
    .filter(([, limit]) => limit !== undefined)
    .map(([name, limit]) => {
      const { soft, hard } = typeof limit === "number" ? { soft: limit, hard: limit } : limit;
      const bound = (value: number): bigint | undefined =>
        value === Number.POSITIVE_INFINITY ? undefined : whole64(`limits.rlimits.${name}`, value ?? Number.NaN);
      return [name, { soft: bound(soft), hard: bound(hard) }] as const;
    });
  if (limits.memoryBytes !== undefined) needs.push("limits.memory");
  if (limits.pids !== undefined) needs.push("limits.pids");
  if (limits.cpus !== undefined) needs.push("limits.cpus");
  if (rlimits.length > 0) needs.push("limits.rlimits");
  return {
    memoryBytes: whole64("limits.memoryBytes", limits.memoryBytes),
    pids: whole("limits.pids", limits.pids),
    cpus: limits.cpus,
    rlimits: Object.fromEntries(rlimits),
  };
}
