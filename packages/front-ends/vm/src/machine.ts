import type { ChildProcess } from "node:child_process";
import { randomInt } from "node:crypto";
import type { Duplex } from "node:stream";
import { VMError } from "@guestwire/client";
import type { Command } from "@guestwire/image";
import { prepareBootFiles } from "./boot-files.ts";
import { ConsoleTail } from "./console-tail.ts";
import { NETWORK_IS_MISSING, NETWORK_IS_UP } from "./network.ts";
import type { Settings } from "./options.ts";
import { MONITOR_FD, provideQemu, qemuArguments } from "./qemu.ts";
import { shutdownReason } from "./shutdown-reason.ts";
import { makeGuestFolder, type Supervised, startSupervised } from "./supervised.ts";
import { planVsockDaemon, untilListening } from "./vsock-daemon.ts";

/** `reset` is a reboot or a kernel panic. `stopped` is by `dispose`. `crashed` is QEMU's or the vsock daemon's fault. */
export type GuestEnding = "powered-off" | "reset" | "stopped" | "crashed";

const ENDINGS: Record<string, GuestEnding> = { "guest-shutdown": "powered-off", "guest-reset": "reset" };
const QEMU_EXIT_MS = 2000;
const AGENT_READY = /"event":"ready"/;
const AGENT_FAILED = /guestwire-init: the agent ended[^\n]*\n/;

/**
 * The host's side of one guest: QEMU, the vsock daemon with its gate, and their temporary folder. When any of the
 * processes ends, the others are stopped and the folder is removed.
 */
export class Machine {
  readonly console = new ConsoleTail();
  /** Resolves once all the processes have ended and the folder is gone. */
  readonly ended: Promise<GuestEnding>;
  readonly #settings: Settings;
  readonly #folder = makeGuestFolder();
  readonly #processes: Supervised[] = [];
  /** Aborted when the guest ends, with the `GuestEnding` as its reason. */
  readonly #ending = new AbortController();
  #qemu?: ChildProcess;
  #onConsole?: () => void;

  constructor(settings: Settings) {
    this.#settings = settings;
    const { signal } = this.#ending;
    this.ended = new Promise((resolve) => signal.addEventListener("abort", resolve)).then(async () => {
      await Promise.all(this.#processes.map((running) => running.stop()));
      await this.#folder.remove();
      return signal.reason;
    });
  }

  /** Starts QEMU, and resolves with the target at which the agent will be. */
  async start(commandLine: string): Promise<string> {
    const settings = this.#settings;
    const qemu = await provideQemu(settings);
    const files = await prepareBootFiles(settings, this.#folder.path);
    const daemon =
      settings.vsock === "user" &&
      (await planVsockDaemon(this.#folder.path, settings.onProgress, settings.kernel !== undefined));
    if (daemon) await Promise.all(daemon.processes.map(([command, socket]) => this.#serve(command, socket)));
    // The CID is random. CIDs are shared by the whole host, and finding a free one would mean probing the host's vsock.
    const cid = randomInt(2 ** 16, 2 ** 31);
    const args = qemuArguments(settings, { ...files, commandLine, vsock: daemon || { cid } });
    const { child, closed } = this.#run([...qemu.command, ...args], qemu.env);
    this.#qemu = child;
    Promise.all([shutdownReason(child.stdio[MONITOR_FD] as Duplex), closed]).then(([reason = ""]) => {
      this.#ending.abort(ENDINGS[reason] ?? "crashed");
    });
    return daemon ? daemon.target : `vsock:${cid}`;
  }

  /**
   * Waits for the agent's ready line on the console. Polling by dialling is not possible, because a dial before the
   * guest's driver has set up its queues ends the vsock daemon's worker thread.
   */
  untilAgentIsReady(): Promise<void> {
    let lacksNetwork = this.#settings.network === "user";
    return new Promise((resolve, reject) => {
      this.#onConsole = () => {
        lacksNetwork &&= !this.console.matches(NETWORK_IS_UP);
        const ready = this.console.matches(AGENT_READY);
        if (ready && lacksNetwork) reject(new Error(NETWORK_IS_MISSING));
        else if (ready) resolve();
        else if (this.console.matches(AGENT_FAILED)) reject(new Error("the agent ended before it was ready"));
        else return;
        this.#onConsole = undefined;
      };
      this.#onConsole();
    });
  }

  /**
   * Pauses or resumes QEMU with a signal. QMP's `stop` is not used because it shuts down the vsock queues, after which
   * the next byte ends the daemon's worker thread.
   */
  async signal(name: "SIGSTOP" | "SIGCONT"): Promise<void> {
    if (this.#ending.signal.aborted || !this.#qemu?.kill(name)) throw new VMError("UNAVAILABLE", "the guest has ended");
  }

  async stop(): Promise<void> {
    this.#ending.abort("stopped");
    await this.ended;
  }

  #run(command: Command, env?: Record<string, string>): Supervised {
    this.#ending.signal.throwIfAborted();
    const running = startSupervised(command, env);
    this.#processes.push(running);
    for (const stream of [running.child.stdout, running.child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text: string) => {
        this.console.add(text);
        this.#settings.onConsole?.(text);
        this.#onConsole?.();
      });
    }
    return running;
  }

  #serve(command: Command, socket: string): Promise<void> {
    const { child, closed } = this.#run(command);
    const crashed = (): void => this.#ending.abort("crashed");
    // After a panic in one of its threads the daemon serves nobody, but does not exit.
    child.stderr?.on("data", (text: string) => text.includes("panicked") && crashed());
    // The daemon also exits when QEMU does. Wait a little, so that QEMU's own reason is the one reported in that case.
    closed.then(() => setTimeout(crashed, QEMU_EXIT_MS).unref());
    return untilListening(socket, this.#ending.signal);
  }
}
