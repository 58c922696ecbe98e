import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { builtFile } from "@guestwire/linux";

export interface AgentOptions {
  /** More flags. Every limit is one, such as `--window-bytes 65536`. */
  args?: string[];
  env?: Record<string, string>;
  /** The `dir` of an earlier agent, to come back on its socket. */
  dir?: string;
}

export interface TestAgent {
  /** `unix:` and `socketPath`. */
  target: string;
  socketPath: string;
  /** Every address in use, with the real port of a `--listen tcp:127.0.0.1:0`. */
  addresses: string[];
  /** A scratch folder that holds the socket and the workspace. */
  dir: string;
  workspace: string;
  pid: number;
  process: ChildProcess;
  /** The agent's log so far, one JSON object a line. */
  log: string[];
  /** Signals the agent, waits for its end, and leaves `dir`. */
  kill(signal: NodeJS.Signals): Promise<void>;
  /** Ends the agent and its executions, and removes `dir`. */
  stop(): Promise<void>;
}

/** Starts the built agent on a Unix socket. */
export async function startAgent(options: AgentOptions = {}): Promise<TestAgent> {
  const dir = options.dir ?? (await realpath(await mkdtemp(join(tmpdir(), "guestwire-test-"))));
  const socketPath = join(dir, "agent.sock");
  const workspace = join(dir, "workspace");
  const target = `unix:${socketPath}`;
  const args = [
    "--",
    builtFile("guestwire-agent.cjs"),
    "--listen",
    target,
    "--workspace",
    workspace,
    ...(options.args ?? []),
  ];
  const child = spawn(process.execPath, args, {
    env: { ...process.env, ...options.env },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const closed = once(child, "close");
  const log: string[] = [];
  const addresses = await new Promise<string[]>((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log.push(line);
      if (line.includes('"event":"ready"')) resolve(JSON.parse(line).addresses);
    });
    closed.then(() => reject(new Error(`the agent ended before it was ready:\n${log.join("\n")}`)), reject);
  });
  const kill = async (signal: NodeJS.Signals): Promise<void> => {
    child.kill(signal);
    await closed;
  };
  const stop = async (): Promise<void> => {
    await kill("SIGTERM");
    await rm(dir, { recursive: true, force: true });
  };
  return { target, socketPath, addresses, dir, workspace, pid: child.pid as number, process: child, log, kill, stop };
}
