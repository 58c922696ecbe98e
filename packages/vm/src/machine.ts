import { randomInt } from "node:crypto";
import type { Duplex } from "node:stream";
import type { Command } from "@guestwire/image";
import { prepareBootFiles } from "./boot-files.ts";
import { ConsoleTail } from "./console-tail.ts";
import { Monitor } from "./monitor.ts";
import type { Settings } from "./options.ts";
import { MONITOR_FD, provideQemu, qemuArguments } from "./qemu.ts";
import { makeTetheredFolder, startTethered, type Tethered } from "./tether.ts";
import { planVsockDaemon, untilListening } from "./vsock-daemon.ts";

/** `reset` is a reboot or a kernel panic. `stopped` is by `dispose`. `crashed` is QEMU's or the vsock daemon's fault. */
export type GuestEnding = "powered-off" | "reset" | "stopped" | "crashed";

const AGENT_READY = /"event":"ready"/;
const AGENT_FAILED = /guestwire-init: the agent ended[^\n]*\n/;

/** One QEMU, its vsock daemon and their folder. When either process ends, so does everything. */
export class Machine {
  readonly console = new ConsoleTail();
  /** Resolves once nothing is left. */
  readonly ended: Promise<GuestEnding>;
  readonly #settings: Settings;
  readonly #folder = makeTetheredFolder();
  readonly #processes: Tethered[] = [];
  /** Its reason is the ending. */
  readonly #ending = new AbortController();
  #monitor?: Monitor;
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
    const daemon = settings.vsock === "user" && (await planVsockDaemon(this.#folder.path, settings.onProgress));
    if (daemon) {
      const { child, closed } = this.#run(daemon.command);
      // After a panic in one of its threads it serves nobody, but does not exit.
      child.stderr?.on("data", (text: string) => text.includes("panicked") && this.#ending.abort("crashed"));
      closed.then(() => this.#ending.abort(this.#qemuEnding()));
      await untilListening(daemon.socket, this.#ending.signal);
    }
    // CIDs are shared by the whole host, and finding a free one would mean probing its vsock.
    const cid = randomInt(2 ** 16, 2 ** 31);
    const args = qemuArguments(settings, { ...files, commandLine, vsock: daemon || { cid } });
    const { child, closed } = this.#run([...qemu.command, ...args], qemu.env);
    this.#monitor = new Monitor(child.stdio[MONITOR_FD] as Duplex);
    closed.then(() => this.#ending.abort(this.#qemuEnding()));
    return daemon ? daemon.target : `vsock:${cid}`;
  }

  /** A dial that is given up before the guest answers breaks the vsock daemon, so none is made before this. */
  untilAgentIsReady(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#onConsole = () => {
        if (this.console.matches(AGENT_READY)) resolve();
        else if (this.console.matches(AGENT_FAILED)) reject(new Error("the agent ended before it was ready"));
        else return;
        this.#onConsole = undefined;
      };
      this.#onConsole();
    });
  }

  async execute(command: "stop" | "cont"): Promise<void> {
    await this.#monitor?.execute(command);
  }

  async stop(): Promise<void> {
    this.#ending.abort("stopped");
    await this.ended;
  }

  #run(command: Command, env?: Record<string, string>): Tethered {
    this.#ending.signal.throwIfAborted();
    const running = startTethered(command, env);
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

  #qemuEnding(): GuestEnding {
    const reason = this.#monitor?.shutdownReason;
    return reason === "guest-shutdown" ? "powered-off" : reason === "guest-reset" ? "reset" : "crashed";
  }
}
