import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { builtFile } from "@guestwire/linux";
import { signalPid } from "./confinement/signal.ts";

export interface AgentOptions {
  /** More flags for the agent. Every limit has a flag, such as `--window-bytes 65536`. */
  args?: string[];
  env?: Record<string, string>;
  /** The `dir` of an earlier agent, so that this agent listens on the same socket. */
  dir?: string;
}

export interface TestAgent {
  /** The agent's target: `unix:` followed by `socketPath`. */
  target: string;
  socketPath: string;
  /** Every address in use, with the real port of a `--listen tcp:127.0.0.1:0`. */
  addresses: string[];
  /** A scratch folder that holds the socket and the workspace. */
  dir: string;
  workspace: string;
  /** The pid of the serving process that most recently logged that it is ready. */
  readonly pid: number;
  /** The pid of the keeper, which is the parent of the serving process and of all programs. */
  keeperPid: number;
  process: ChildProcess;
  /** The agent's log so far, one JSON object a line. */
  log: string[];
  /** Signals the serving process, and waits until the next one is ready. */
  crash(signal?: NodeJS.Signals): Promise<void>;
  /** Signals the keeper, waits for the end of both processes, and leaves `dir`. */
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
  let pid = 0;
  const readiness = new EventEmitter();
  createInterface(child.stderr).on("line", (line) => {
    log.push(line);
    if (!line.includes('"event":"ready"')) return;
    const ready = JSON.parse(line);
    pid = ready.pid;
    readiness.emit("ready", ready.addresses);
  });
  const ended = closed.then(() => new Error(`the agent ended before it was ready:\n${log.join("\n")}`));
  const nextReady = async (): Promise<string[]> => {
    const outcome = await Promise.race([once(readiness, "ready"), ended]);
    if (outcome instanceof Error) throw outcome;
    return outcome[0];
  };
  const addresses = await nextReady();
  const crash = async (signal: NodeJS.Signals = "SIGKILL"): Promise<void> => {
    signalPid(pid, signal);
    await nextReady();
  };
  const kill = async (signal: NodeJS.Signals): Promise<void> => {
    child.kill(signal);
    await closed;
  };
  const stop = async (): Promise<void> => {
    await kill("SIGTERM");
    await rm(dir, { recursive: true, force: true });
  };
  const about = { target, socketPath, addresses, dir, workspace, keeperPid: child.pid as number, process: child, log };
  return {
    ...about,
    get pid(): number {
      return pid;
    },
    crash,
    kill,
    stop,
  };
}
