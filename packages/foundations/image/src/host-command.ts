import { execFile } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";

/** A program and the arguments that must come before any others. */
export type Command = readonly [program: string, ...args: string[]];

const MAX_OUTPUT_BYTES = 256 << 20;
const TIMEOUT_MS = 60 * 60_000;

/** Runs a tool on the host and returns its stdout. A failure quotes the end of its stderr. */
export function runOnHost(
  [program, ...args]: Command,
  options: { cwd?: string; env?: Record<string, string> } = {},
): Promise<Buffer> {
  const env = { ...process.env, LC_ALL: "C", ...options.env };
  const settings = {
    cwd: options.cwd,
    env,
    encoding: "buffer",
    maxBuffer: MAX_OUTPUT_BYTES,
    timeout: TIMEOUT_MS,
  } as const;
  return new Promise((resolve, reject) => {
    execFile(program, args, settings, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const said = (stderr.length > 0 ? stderr : stdout).subarray(-2000).toString().trim();
      reject(new Error(`${program} failed (${error.signal ?? error.code})${said && `:\n${said}`}`, { cause: error }));
    }).stdin?.end();
  });
}

/** Looks on PATH, and then in the sbin folders, which Debian leaves off an ordinary user's PATH. */
export function findProgram(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter).filter(Boolean), "/usr/sbin", "/sbin"];
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
