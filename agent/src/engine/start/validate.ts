import { RLIMIT_INFINITY, RLIMIT_NAMES } from "@guestwire/linux";
import { ENV_NAME_PATTERN, GENERATED_ID_PATTERN, type LimitValues } from "@guestwire/protocol";
import { MAX_TIMER_MS } from "../../clock.ts";
import type { TerminalSize } from "../../emulator/terminal-size.ts";
import { invalid, quote } from "../../fault.ts";
import { checkDirectory, checkId, checkKey, checkLimit, checkRange, checkText } from "../../field-checks.ts";
import { MARKER_NAME } from "../tree/marker.ts";
import type { SessionLine, StartRequest } from "./request.ts";
import { shellTextOf } from "./shell-text.ts";

const MAX_NAME_BYTES = 256;
const MAX_PIDS = 4_194_304;

export function validateStart(request: StartRequest, limits: LimitValues): void {
  const { io, script } = request;
  if (request.id !== "") checkId(request.id);
  if (request.name !== "") checkName(request.name);
  if (request.session) checkSessionLine(request, request.session, limits);
  else if (request.command.length === 0 && !script && !(io.kind === "streamed" && io.terminal)) {
    throw invalid("command", "is empty: name a program, or give a script");
  }
  if (!script && request.scriptArgs.length > 0) throw invalid("script_args", "needs a script");
  checkArguments(request, limits);
  if (request.cwd.length > 0) checkDirectory("cwd", request.cwd);
  checkEnvironment(request.env, limits);
  checkText("user", request.user, MAX_NAME_BYTES);
  checkLabels(request.labels, limits);
  checkLimit("script", script?.length, limits, "maxScriptBytes", "bytes; write it to a file instead");
  if (request.timeoutMs === 0) throw invalid("timeout_ms", "is 0: give 1 or more, or leave it out");
  checkLimit("timeout_ms", request.timeoutMs, limits, "maxTimeoutMs", "ms");
  checkLimit("kill_grace_ms", request.killGraceMs, limits, "maxKillGraceMs", "ms");
  if (request.abandonAfterMs !== Infinity) checkRange("abandon_after_ms", request.abandonAfterMs, 0, MAX_TIMER_MS);
  checkResources(request);
  if (io.kind === "captured") {
    checkLimit("stdin", io.stdin.length, limits, "maxExecStdinBytes", "bytes; stream it instead");
    checkLimit("max_output_bytes", io.maxOutputBytes, limits, "maxExecOutputBytes", "bytes; stream it instead");
  } else {
    checkKey("owner_key", io.ownerKey ?? "");
    checkLimit("retain_bytes", io.retainBytes, limits, "maxRetainBytes", "bytes");
    if (io.terminal) checkSize(io.terminal, "terminal.");
    checkText("terminal.term", io.terminal?.term ?? "", MAX_NAME_BYTES);
  }
}

function checkName(name: string): void {
  checkId(name, "name");
  if (GENERATED_ID_PATTERN.test(name)) throw invalid("name", `${quote(name)} looks like an id: choose a word`);
}

function checkSessionLine(request: StartRequest, { name, line }: SessionLine, limits: LimitValues): void {
  checkId(name, "session");
  if (request.script) throw invalid("script", "cannot run in a session: give its text as the line");
  if (request.shellText) throw invalid("shell_text", "excludes session, which has a shell of its own");
  if (line === undefined && request.command.length === 0) throw invalid("session", "needs a line, or a command");
  if (line === undefined) return;
  if (request.command.length + request.args.length > 0) throw invalid("command", "excludes a session's line");
  checkLimit("session", checkText("session", line), limits, "maxScriptBytes", "bytes in its line; write it to a file");
}

export function checkSize({ cols, rows }: TerminalSize, prefix = ""): void {
  checkRange(`${prefix}cols`, cols, 1, 65_535);
  checkRange(`${prefix}rows`, rows, 1, 65_535);
}

export function checkEnvironment(env: Readonly<Record<string, string>>, limits: LimitValues): void {
  const variables = Object.entries(env);
  checkLimit("env", variables.length, limits, "maxEnvVars", "variables; pass fewer");
  let total = 0;
  for (const [name, value] of variables) {
    // The message leaves out whatever follows an "=" in the name, because that may be a secret.
    if (!ENV_NAME_PATTERN.test(name)) {
      throw invalid(
        "env",
        `has the name ${quote(name.replace(/=.+/s, "=…"))}: use letters, digits and "_", and no digit first`,
      );
    }
    if (name === MARKER_NAME) throw invalid("env", `may not set ${MARKER_NAME}, which identifies the execution`);
    if (value.includes("\0")) throw invalid("env", `has a NUL byte in the value of ${quote(name)}`);
    const bytes = name.length + 1 + Buffer.byteLength(value);
    if (bytes > limits.maxEnvVarBytes) {
      checkLimit("env", bytes, limits, "maxEnvVarBytes", `bytes in ${quote(name)}; pass it in a file or on stdin`);
    }
    total += bytes;
  }
  checkLimit("env", total, limits, "maxEnvTotalBytes", "bytes in all; pass some in a file");
}

function checkArguments(request: StartRequest, limits: LimitValues): void {
  const { command, args, scriptArgs } = request;
  const oversized = "bytes in one string; pass it on stdin or as a script";
  checkLimit("args", args.length + scriptArgs.length, limits, "maxArgs", "arguments; pass fewer");
  checkLimit("command", checkText("command", command), limits, "maxArgBytes", oversized);
  const shellTextIndex = shellTextOf(request) === undefined ? -1 : 1;
  let total = 0;
  for (const [field, list] of [
    ["args", args],
    ["script_args", scriptArgs],
  ] as const) {
    list.forEach((arg, index) => {
      const bytes = checkText(field, arg);
      if (index === shellTextIndex && bytes > limits.maxArgBytes) {
        checkLimit(field, bytes, limits, "maxScriptBytes", "bytes of shell text; write it to a file instead");
      } else {
        checkLimit(field, bytes, limits, "maxArgBytes", oversized);
        total += bytes;
      }
    });
  }
  checkLimit("args", total, limits, "maxArgsTotalBytes", "bytes in all; pass some on stdin");
}

function checkLabels(labels: Record<string, string>, limits: LimitValues): void {
  const entries = Object.entries(labels);
  checkLimit("labels", entries.length, limits, "maxLabels", "entries; give fewer");
  if (Object.hasOwn(labels, "")) throw invalid("labels", "has an empty key");
  for (const text of entries.flat())
    checkLimit("labels", Buffer.byteLength(text), limits, "maxLabelBytes", "bytes in a key or value; shorten it");
}

function checkResources({ limits, rlimits }: StartRequest): void {
  checkRange("limits.memory_bytes", limits.memoryBytes, 1, Number.MAX_SAFE_INTEGER);
  checkRange("limits.pids", limits.pids, 1, MAX_PIDS);
  checkRange("limits.cpus", limits.cpus, 0.01, 8192);
  for (const [name, { soft = RLIMIT_INFINITY, hard = RLIMIT_INFINITY }] of Object.entries(rlimits)) {
    if (!(RLIMIT_NAMES as readonly string[]).includes(name)) {
      throw invalid("limits.rlimits", `has the unknown name ${quote(name)}: use one of ${RLIMIT_NAMES.join(", ")}`);
    }
    if (soft > hard) throw invalid("limits.rlimits", `has a soft limit above the hard one for ${name}`);
  }
}
