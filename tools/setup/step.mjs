// Runs the programs that set-up is made of. Like every .mjs file in this folder, this one imports only Node's own
// modules, so that it works before `npm ci` has run.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** @type {NodeJS.Signals[]} */
export const FORWARDED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

const ENVIRONMENT = {
  ...process.env,
  PATH: [join(ROOT, "node_modules/.bin"), process.env.PATH].join(delimiter),
  // By default nx forces colours on every program that a test starts, runs each task on a terminal, and loads .env files.
  FORCE_COLOR: "false",
  ...(process.stdout.isTTY ? {} : { NO_COLOR: "1" }),
  NX_NATIVE_COMMAND_RUNNER: "false",
  NX_LOAD_DOT_ENV_FILES: "false",
  NX_DAEMON: "false",
  NX_ISOLATE_PLUGINS: "false",
  // In a git worktree, nx would otherwise write into the main checkout.
  NX_CACHE_DIRECTORY: join(ROOT, ".nx/cache"),
  NX_WORKSPACE_DATA_DIRECTORY: join(ROOT, ".nx/workspace-data"),
};

/** @param {string} message */
export function report(message) {
  process.stderr.write(`guestwire set-up: ${message}\n`);
}

/** @param {string[]} args */
export function nxCommand(...args) {
  return ["nx", ...args, "--output-style=stream"];
}

/**
 * Runs a program in the repository's root and returns its exit code. A signal to this process is forwarded to the
 * program, and is raised here again once the program has ended.
 * @param {string[]} command
 * @param {import("node:child_process").StdioOptions} stdio
 * @returns {Promise<number>}
 */
export async function run([program = "", ...args], stdio) {
  const child = spawn(program, args, { cwd: ROOT, env: ENVIRONMENT, stdio });
  /** @type {NodeJS.Signals | undefined} */
  let received;
  /** @param {NodeJS.Signals} signal */
  const forward = (signal) => {
    received = signal;
    child.kill(signal);
  };
  for (const signal of FORWARDED_SIGNALS) process.on(signal, forward);
  try {
    const [code] = await once(child, "exit");
    return code ?? 1;
  } finally {
    for (const signal of FORWARDED_SIGNALS) process.off(signal, forward);
    if (received) process.kill(process.pid, received);
  }
}

/**
 * Runs one step of set-up. The step gets no stdin and prints on stderr, because stdin and stdout belong to the user's
 * command, which runs after set-up.
 * @param {string} doing
 * @param {string[]} command
 */
export async function step(doing, command) {
  report(doing);
  const code = await run(command, ["ignore", 2, 2]);
  if (code !== 0) throw new Error(`${doing} failed with exit code ${code}`);
}

/** Caps the memory of this process and its descendants, and has the descendants killed when this process ends. */
export async function confine() {
  const code = await run([process.execPath, "tools/testing/src/confinement/confine.mjs"], ["ignore", "ignore", 2]);
  if (code !== 0) throw new Error(`confining the tests failed with exit code ${code}`);
}
