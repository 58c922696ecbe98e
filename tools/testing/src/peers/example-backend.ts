// Builds and starts the Go backend in conformance/example-backend, for tests.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { provideGo } from "./go.ts";

export const EXAMPLE_BACKEND_SOURCE = fileURLToPath(
  new URL("../../../../conformance/example-backend", import.meta.url),
);

/** How long the backend may take to stop its executions before it is killed. */
const STOP_PATIENCE_MS = 20_000;

export const NEW_PID_NAMESPACE = [
  ...(process.getuid?.() === 0 ? [] : ["--map-current-user"]),
  ...["--pid", "--fork", "--kill-child", "--mount-proc"],
];
/** A prefix that runs a command in a new pid namespace. The `exit` keeps the shell alive as that namespace's init. */
const IN_PID_NAMESPACE = ["unshare", ...NEW_PID_NAMESPACE, "sh", "-c", '"$@"; exit', "sh"];

export interface ExampleBackendOptions {
  /**
   * Runs the backend in its own pid namespace. It scans /proc at each exit, which is slow if it sees many processes.
   */
  isolated?: boolean;
  /** A backend that is built already. By default one is built. */
  binary?: string;
  /** A file for `go build -overlay`, which builds the backend with some of its source files replaced. */
  overlay?: string;
  /** The bearer token that every call must have. */
  token?: string;
  /** More flags, such as `-least-limits`. */
  args?: string[];
}

export interface ExampleBackend {
  target: string;
  /** Ends the backend with its executions, and removes its folder. */
  stop(): Promise<void>;
}

/** Builds the backend into the file `binary`. */
export async function buildExampleBackend(binary: string, overlay?: string): Promise<void> {
  const env = { ...process.env, ...(await provideGo()), CGO_ENABLED: "0" };
  const flags = ["-buildvcs=false", "-ldflags=-s", ...(overlay ? ["-overlay", overlay] : [])];
  await promisify(execFile)("go", ["build", ...flags, "-o", binary, "."], { cwd: EXAMPLE_BACKEND_SOURCE, env });
}

/** Starts the backend on a new Unix socket, with an empty workspace, and waits until it listens. */
export async function startExampleBackend(options: ExampleBackendOptions = {}): Promise<ExampleBackend> {
  const folder = await mkdtemp(join(tmpdir(), "example-backend-"));
  const removeFolder = () => rm(folder, { recursive: true, force: true });
  try {
    const binary = options.binary ?? join(folder, "backend");
    if (!options.binary) await buildExampleBackend(binary, options.overlay);
    const [socket, workspace, tokenFile] = [join(folder, "socket"), join(folder, "workspace"), join(folder, "token")];
    await mkdir(workspace);
    const args = ["-listen", socket, ...(options.args ?? [])];
    if (options.token) {
      await writeFile(tokenFile, options.token, { mode: 0o600 });
      args.push("-token-file", tokenFile);
    }

    const [program = binary, ...words] = [...(options.isolated ? IN_PID_NAMESPACE : []), binary, ...args];
    const child = spawn(program, words, { cwd: workspace, stdio: ["ignore", "pipe", "pipe"] });
    // Go's server logs each connection that a caller cuts, and the suite cuts hundreds.
    createInterface(child.stderr).on("line", (line) => line.includes("received GOAWAY") || console.error(line));
    const exit = once(child, "exit");
    const listens = await Promise.race([once(child.stdout, "data").then(() => true), exit.then(() => false)]);
    if (!listens)
      throw new Error(`the example backend ended before it listened (${child.signalCode ?? child.exitCode})`);
    return {
      target: `unix:${socket}`,
      async stop() {
        // unshare passes no SIGTERM on. Its death ends the whole namespace.
        child.kill(options.isolated ? "SIGKILL" : "SIGTERM");
        const impatience = setTimeout(() => child.kill("SIGKILL"), STOP_PATIENCE_MS);
        await exit;
        clearTimeout(impatience);
        await removeFolder();
      },
    };
  } catch (error) {
    await removeFolder();
    throw error;
  }
}
