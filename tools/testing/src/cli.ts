import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { builtFile } from "@guestwire/linux";

export interface CliOptions {
  env?: Record<string, string>;
  cwd?: string;
  /** All of stdin. Without it, stdin stays open for ever. */
  input?: string | Uint8Array;
}

export interface CliResult {
  /** Null if a signal ended it. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface RunningCli {
  process: ChildProcessWithoutNullStreams;
  /** What has been printed so far. */
  readonly stdout: string;
  readonly stderr: string;
  readonly stdoutBytes: Buffer;
  result: Promise<CliResult>;
}

/** The built CLI, started as its #! line would start it. */
export const CLI_COMMAND = [process.execPath, "--", builtFile("guestwire.cjs")] as const;

/** This process's environment, without the variables that change the CLI's behaviour. */
export function cliEnvironment(env: Record<string, string> = {}): NodeJS.ProcessEnv {
  const { GUESTWIRE_TARGET, GUESTWIRE_TOKEN, GUESTWIRE_DEBUG, npm_lifecycle_event, ...rest } = process.env;
  return { ...rest, ...env };
}

/** Starts any command and collects its output. */
export function startCommand([program = "", ...args]: readonly string[], options: CliOptions = {}): RunningCli {
  const child = spawn(program, args, { cwd: options.cwd, env: cliEnvironment(options.env) });
  const [stdout, stderr]: [Buffer[], Buffer[]] = [[], []];
  child.stdout.on("data", (chunk) => stdout.push(chunk));
  child.stderr.on("data", (chunk) => stderr.push(chunk));
  // The command may exit without reading its input, so EPIPE is not an error.
  child.stdin.on("error", () => {});
  if (options.input !== undefined) child.stdin.end(options.input);
  const text = (chunks: Buffer[]): string => Buffer.concat(chunks).toString();
  return {
    process: child,
    get stdout() {
      return text(stdout);
    },
    get stderr() {
      return text(stderr);
    },
    get stdoutBytes() {
      return Buffer.concat(stdout);
    },
    result: once(child, "close").then(([code]) => ({ code, stdout: text(stdout), stderr: text(stderr) })),
  };
}

export function startCli(args: string[], options?: CliOptions): RunningCli {
  return startCommand([...CLI_COMMAND, ...args], options);
}

export function runCli(args: string[], options?: CliOptions): Promise<CliResult> {
  return startCli(args, options).result;
}

/** Runs a line of /bin/sh in which `guestwire` is the built CLI, for real pipes and redirections. */
export function runCliInShell(line: string, options?: CliOptions): Promise<CliResult> {
  const script = `node=$0 cli=$2; guestwire() { "$node" -- "$cli" "$@"; }; ${line}`;
  return startCommand(["/bin/sh", "-c", script, ...CLI_COMMAND], options).result;
}
