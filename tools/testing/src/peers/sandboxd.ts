import { createHash, randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort, startDaemon } from "./daemon.ts";
import { installGoProgram } from "./go-program.ts";

const PROGRAM = "sigs.k8s.io/agent-sandbox/packages/sandboxd/cmd/sandboxd";
const VERSION = "v1.0.13";
/**
 * Closes all descriptors but stdio before running sandboxd, which passes inherited ones to its programs. In a container
 * it would inherit none.
 */
const WITH_STDIO_ALONE = `for fd in /proc/self/fd/*; do fd=\${fd##*/}; ((fd > 2)) && exec {fd}>&-; done; exec "$0" "$@"`;

export interface Sandboxd {
  /** The name with its version, which sandboxd's API does not report. */
  name: string;
  /** The folder to which it confines working directories. */
  root: string;
  /** The URL of its gRPC services. */
  url: string;
  /** The bearer token that every call needs. */
  token: string;
  stop(): Promise<void>;
}

/**
 * Starts Kubernetes' sandboxd on loopback, with a fresh token and an empty root folder. By default it would run commands
 * for anyone, on ports 8080 and 9090 of every address, and create /workspace.
 */
export async function startSandboxd(): Promise<Sandboxd> {
  const program = await installGoProgram(PROGRAM, VERSION);
  const token = randomUUID();
  const grpcPort = await freePort();
  let restPort = grpcPort;
  while (restPort === grpcPort) restPort = await freePort();
  const dir = await mkdtemp(join(tmpdir(), "guestwire-sandboxd-"));
  const remove = (): Promise<void> => rm(dir, { recursive: true, force: true });
  const args = [
    "--listen-host=127.0.0.1",
    `--grpc-port=${grpcPort}`,
    `--rest-port=${restPort}`,
    `--root-dir=${dir}`,
    `--auth-token-sha256=${createHash("sha256").update(token).digest("hex")}`,
  ];
  try {
    const options = { cwd: dir, env: { PATH: "/usr/bin:/bin" } };
    const daemon = await startDaemon(["bash", "-c", WITH_STDIO_ALONE, program, ...args], options, (log) =>
      log.includes("sandboxd listening"),
    );
    const url = `http://127.0.0.1:${grpcPort}`;
    return { name: `sandboxd ${VERSION.slice(1)}`, root: dir, url, token, stop: () => daemon.stop().then(remove) };
  } catch (error) {
    await remove();
    throw error;
  }
}
