import { randomBytes } from "node:crypto";
import { chmod, mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type * as Client from "@guestwire/client";
import { BUNDLE_HOME, type Command, runOnHost } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";
import { startAgent } from "@guestwire/testing";
import { type OpenSsh, startOpenSsh } from "@guestwire/testing/peers";
import type * as Machines from "@guestwire/vm";
import { C_FLAGS, compilerFor } from "../../build/compiler.ts";
import { MiB } from "./timing.ts";

const BLOCK_BYTES = 4 * MiB;
/** The token for agents that listen on TCP or are started with `--token-file`. */
export const TOKEN = randomBytes(16).toString("hex");
const FIRST_GUEST_PORT = 5000;
const DIVISORS = { host: { whole: 1, quick: 16 }, guest: { whole: 32, quick: 128 } };

/** The built client, so that the benchmark measures what is published. */
export const client: typeof Client = await import(builtFile("index.js"));

export interface TestbedOptions {
  place: "host" | "guest";
  quick: boolean;
}

export interface OwnAgent {
  vm: Client.VM;
  /** The serving process. */
  pid: number;
}

/**
 * The environment that a run's workloads share: an agent, scratch folders, and clean-up. Its paths are on the agent's
 * machine, which with `--vm` is the guest, unless their name says "host".
 */
export class Testbed {
  /** A warm connection to an agent with default settings. Another client can dial its `target`. */
  vm!: Client.VM;
  /** A scratch folder that anyone may read. */
  dir!: string;
  /** The program built from floor.c. */
  floor!: string;
  /** Random bytes, and a file that holds them. */
  readonly block = randomBytes(BLOCK_BYTES);
  blockFile!: string;
  /** A scratch folder on this machine. */
  hostDir!: string;
  readonly #forRun: (() => unknown)[] = [];
  readonly #forWorkload: (() => unknown)[] = [];
  #ssh: Promise<OpenSsh> | undefined;
  #names = 0;

  constructor(readonly options: TestbedOptions) {}

  async open(): Promise<void> {
    this.hostDir = await mkdtemp(join(tmpdir(), "guestwire-bench-"));
    this.#forRun.push(() => rm(this.hostDir, { recursive: true, force: true }));
    await chmod(this.hostDir, 0o755);
    if (this.options.place === "guest") {
      const { createVM }: typeof Machines = await import(builtFile("vm.js"));
      this.vm = await createVM({ memoryBytes: 1024 * MiB });
      this.#forRun.push(() => this.vm.dispose());
      this.dir = "/tmp";
    } else {
      this.vm = (await this.agent()).vm;
      this.#forRun.push(...this.#forWorkload.splice(0));
      this.dir = this.hostDir;
    }
    const built = join(this.hostDir, "floor");
    const source = join(import.meta.dirname, "../floor.c");
    await runOnHost([compilerFor(process.arch), ...C_FLAGS, "-static", source, "-o", built]);
    this.floor = await this.file(await readFile(built));
    this.blockFile = await this.file(this.block);
  }

  /** Reduces a count or a size for a quick run or a guest. */
  scale(full: number): number {
    return Math.ceil(full / DIVISORS[this.options.place][this.options.quick ? "quick" : "whole"]);
  }

  /** Returns an unused path in `dir`. */
  path(): string {
    return join(this.dir, `bench-${this.#names++}`);
  }

  async file(content: string | Uint8Array): Promise<string> {
    const path = this.path();
    await this.run(["sh", "-c", 'cat > "$0" && chmod 755 "$0"', path], content);
    return path;
  }

  /** Runs a program where the agent is. It must succeed. */
  async run([command, ...args]: Command, stdin?: string | Uint8Array): Promise<string> {
    const { exit, stdout, stderr } = await this.vm.exec({ command, args, stdin });
    if (exit.kind === "exited" && exit.code === 0) return Buffer.from(stdout).toString();
    throw new Error(`${command} failed: ${Buffer.from(stderr)}`);
  }

  /** Runs `undo` at the end of this workload. */
  defer(undo: () => unknown): void {
    this.#forWorkload.push(undo);
  }

  async connect(target: string, options?: Client.ConnectOptions): Promise<Client.VM> {
    const vm = await client.connect(target, options);
    this.defer(() => vm.close());
    return vm;
  }

  /** Starts an agent for this workload alone. If `args` has a `--listen`, the client connects to that address. */
  async agent(args: string[] = [], options?: Client.ConnectOptions): Promise<OwnAgent> {
    if (this.options.place === "host") {
      const agent = await startAgent({ args });
      this.defer(() => agent.stop());
      const target = (agent.addresses.at(-1) as string).replace(/^tcp:/, "http://");
      return { vm: await this.connect(target, options), pid: agent.pid };
    }
    const port = FIRST_GUEST_PORT + this.#names++;
    const command = `${BUNDLE_HOME}/bin/guestwire-agent`;
    const agent = await this.vm.spawn({ command, args: ["--listen", `vsock:${port}`, ...args] });
    this.defer(() => agent.cancel());
    let log = "";
    for await (const { bytes } of agent.events()) {
      log += Buffer.from(bytes);
      if (!log.includes('"event":"ready"')) continue;
      const target = this.vm.target.replace(/(:\d+)?$/, `:${port}`);
      const vm = await this.connect(target, options);
      return { vm, pid: (await vm.stats()).agent.pid };
    }
    throw new Error(`the agent ended before it was ready:\n${log}`);
  }

  /** A fresh agent on loopback TCP, which always needs a token. */
  async agentOnTcp(): Promise<OwnAgent> {
    return this.agent(["--listen", "tcp:127.0.0.1:0", "--token-file", await this.file(TOKEN)], { token: TOKEN });
  }

  /**
   * Starts OpenSSH once per run, with a shared connection open and the cipher that is fastest on a CPU with AES
   * instructions.
   */
  ssh(): Promise<OpenSsh> {
    this.#ssh ??= startOpenSsh({ clientConfig: ["Ciphers aes128-gcm@openssh.com", "EscapeChar none"] }).then((ssh) => {
      this.#forRun.push(() => ssh.stop());
      return ssh;
    });
    return this.#ssh;
  }

  /** Runs `work`, and then undoes what it has deferred, without waiting for the end of the workload. */
  async withOwnCleanUp<T>(work: () => Promise<T>): Promise<T> {
    const earlier = this.#forWorkload.length;
    try {
      return await work();
    } finally {
      await undoAll(this.#forWorkload.splice(earlier));
    }
  }

  endWorkload(): Promise<void> {
    return undoAll(this.#forWorkload);
  }

  async close(): Promise<void> {
    await this.endWorkload();
    await undoAll(this.#forRun);
  }
}

async function undoAll(steps: (() => unknown)[]): Promise<void> {
  for (let undo = steps.pop(); undo; undo = steps.pop()) {
    try {
      await undo();
    } catch (error) {
      console.error("clearing up failed:", error);
    }
  }
}
