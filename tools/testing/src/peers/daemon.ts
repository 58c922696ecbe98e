import { type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout } from "node:timers/promises";
import type { Command } from "@guestwire/image";

const READY_MS = 60_000;
const KEPT_LOG_CHARS = 4000;

export interface Daemon {
  pid: number;
  stop(): Promise<void>;
}

/**
 * Starts a server in the foreground, and waits until `ready` returns true. `ready` receives the tail of the server's
 * stderr.
 */
export async function startDaemon(
  [program, ...args]: Command,
  options: SpawnOptions,
  ready: (log: string) => boolean,
): Promise<Daemon> {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr?.on("data", (data) => {
    log = (log + data).slice(-KEPT_LOG_CHARS);
  });
  let running = true;
  const ended = new Promise<unknown>((resolve) => child.on("exit", resolve).on("error", resolve)).finally(() => {
    running = false;
  });
  const stop = async (): Promise<void> => {
    child.kill("SIGKILL");
    await ended;
    child.stderr?.destroy();
  };
  for (const deadline = performance.now() + READY_MS; !ready(log); await setTimeout(20)) {
    if (running && performance.now() < deadline) continue;
    await stop();
    throw new Error(`${[program, ...args].join(" ")} did not get ready (${await ended}):\n${log}`);
  }
  return { pid: child.pid as number, stop };
}

/** A loopback port that was free a moment ago, for a server that takes no port 0. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
