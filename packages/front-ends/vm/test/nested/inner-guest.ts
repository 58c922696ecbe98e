import { randomUUID } from "node:crypto";
import { dirname } from "node:path";
import { type ConnectOptions, connect, type ExecutionRecord, type VM } from "@guestwire/client";
import { runCliInShell } from "@guestwire/testing";
import { expect, onTestFinished, vi } from "vitest";
import { sh } from "../guest.ts";
import { TOKEN } from "../images.ts";
import { bareCall } from "./bare-call.ts";
import type { Installation } from "./hypervisors.ts";
import { forNesting, recipe } from "./recipes.ts";
import { bridgeSocket } from "./socket-bridge.ts";

/** This limit only keeps a hung test from running for ever. */
const WAIT_MS = 300_000;

/**
 * A guest that runs under a hypervisor inside the VM host. It is controlled with the commands of docs/hypervisors.md,
 * and is killed when the test ends.
 */
export class InnerGuest {
  /** The hypervisor's process, as an execution of the VM host's agent. */
  #executionId?: string;
  readonly #clients: VM[] = [];

  private constructor(
    private readonly installation: Installation,
    private readonly folder: string,
    readonly target: string,
  ) {}

  /** Boots a guest from `image`, and resolves once its agent answers. */
  static async boot(installation: Installation, image: string, memoryMib?: number): Promise<InnerGuest> {
    const { host } = installation;
    const parent = `/vms/${randomUUID()}`;
    await sh(host, `mkdir ${parent} && ln -s /images/${image}/* ${parent}`);
    onTestFinished(async () => void (await sh(host, `rm -r ${parent}`)));
    const guest = await InnerGuest.#create(installation, `${parent}/vm1`);
    await guest.#start(guest.#recipe("Boot").map((commands) => forNesting(commands, memoryMib)));
    return guest;
  }

  static async #create(installation: Installation, folder: string): Promise<InnerGuest> {
    await sh(installation.host, `mkdir ${folder}`);
    const bridge = await bridgeSocket(installation.host, `${folder}/v.sock`);
    const guest = new InnerGuest(installation, folder, `hvsock:${bridge.path}`);
    onTestFinished(async ({ task }) => {
      if (task.result?.state === "fail") console.error(`The console in ${folder}:\n${await guest.consoleTail(40)}`);
      await Promise.allSettled(guest.#clients.map((client) => client.close()));
      await guest.#kill();
      await bridge.close();
    });
    return guest;
  }

  /** Connects a new client, which is closed when the test ends. `target` may name a relay that leads to this guest. */
  async connect(options: ConnectOptions = {}, target = this.target): Promise<VM> {
    const client = await connect(target, { token: TOKEN, waitMs: WAIT_MS, reconnectMs: WAIT_MS, ...options });
    this.#clients.push(client);
    return client;
  }

  /** Takes a snapshot, and lets the guest go on. */
  async snapshot(): Promise<void> {
    await this.#run(this.#snapshotLines().join("\n"));
  }

  /** Takes a snapshot, and leaves the guest paused by skipping the recipe's last line. */
  async pauseAndSnapshot(): Promise<void> {
    await this.#run(this.#snapshotLines().slice(0, -1).join("\n"));
  }

  async resume(): Promise<void> {
    await this.#run(this.#snapshotLines().slice(-1).join("\n"));
  }

  /** Kills the hypervisor, and starts the last snapshot in its place. Resolves once the agent answers. */
  async restore(): Promise<void> {
    await this.#kill();
    await this.#start(this.#recipe("Restore"));
  }

  /** Starts the last snapshot in a new folder. */
  async clone(): Promise<InnerGuest> {
    const clone = await InnerGuest.#create(this.installation, this.folder.replace(/[^/]+$/, randomUUID().slice(0, 8)));
    await clone.restore();
    return clone;
  }

  /**
   * Runs the recipe that tells the agent of a restore. It needs only the guest's socket, so it runs on this machine, in
   * the folder of the bridged socket.
   */
  async tellRestored(): Promise<void> {
    const cwd = dirname(this.target.replace("hvsock:", ""));
    const options = { cwd, env: { GUESTWIRE_TOKEN: TOKEN }, input: "" };
    const { code, stderr } = await runCliInShell(recipe("After a restore").join(""), options);
    expect(code, stderr).toBe(0);
  }

  async #kill(): Promise<void> {
    if (this.#executionId) await this.installation.host.executions.cancel(this.#executionId, { killGraceMs: 0 });
  }

  /** Resolves when the hypervisor has ended. */
  ended(): Promise<ExecutionRecord> {
    return this.installation.host.executions.wait(this.#executionId as string);
  }

  /**
   * Returns all that the guests in this folder have printed on their console. The log is outside the guest, so a
   * restore does not undo any of it.
   */
  async console(): Promise<string> {
    return Buffer.from(await this.installation.host.files.read(`${this.folder}/console.log`)).toString();
  }

  async consoleTail(lines: number): Promise<string> {
    return (await this.console()).split("\n").slice(-lines).join("\n");
  }

  /**
   * A recipe's first block runs the hypervisor. Any other blocks run in a second shell, once the hypervisor listens.
   */
  async #start([first, ...others]: string[]): Promise<void> {
    const { host } = this.installation;
    const args = ["-ec", `exec >>console.log 2>&1\n${first}`];
    const child = await host.spawn({ command: "sh", args, cwd: this.folder, stdin: false, detached: true });
    this.#executionId = child.id;
    let hasEnded = false;
    const started = async (): Promise<void> => {
      if (others.length > 0) await host.waitForPort(`${this.folder}/api.sock`, { timeoutMs: WAIT_MS });
      for (const commands of others) await this.#run(commands);
      const info = () => bareCall(this.target, "SystemService/Info");
      await vi.waitUntil(() => hasEnded || info().catch(() => false), { timeout: WAIT_MS, interval: 300 });
    };
    const ended = await Promise.race([started(), this.ended()]);
    hasEnded = ended !== undefined;
    if (hasEnded) throw new Error(`the hypervisor ended before the agent answered:\n${await this.consoleTail(40)}`);
  }

  #recipe(subheading: string): string[] {
    return recipe(this.installation.hypervisor.name, subheading);
  }

  #snapshotLines(): string[] {
    return this.#recipe("Snapshot").join("").trimEnd().split("\n");
  }

  async #run(commands: string): Promise<void> {
    await sh(this.installation.host, `set -e\n${commands}`, { cwd: this.folder });
  }
}
