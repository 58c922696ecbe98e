import { setTimeout } from "node:timers/promises";
import { type BackendInfo, type ConnectionEvent, connect, type VM, VMError } from "@guestwire/client";
import { parseTarget, SessionManager } from "@guestwire/transport";
import type { Changes } from "../changes.ts";
import type { Variables } from "../execs/environment.ts";
import { log } from "../log.ts";

/** Its variables are laid under those of what the /v1 routes run. */
export interface GuestEntry extends Variables {
  name: string;
  target: string;
  /** The agent's own token, which callers of the gateway never see. */
  token?: string;
}

/** What the routes do, by the name of the capability that each needs of the agent. */
export const VERBS = ["exec", "terminal", "files", "stats"] as const;
export type Verb = (typeof VERBS)[number];

const PROBE_EVERY_MS = 5000;
const REDIAL_MS = 1000;
const WITNESS_EVERY_MS = 100;
/** How long a request waits for a first connection, and for one that was lost to come back. */
const FIRST_WAIT_MS = 30_000;
const RETURN_WAIT_MS = 2000;
const ANSWER_WAIT_MS = 30_000;
/** How long an agent may take to replace its serving process, in an emulated guest too, before the guest is down. */
const REPLACEMENT_WAIT_MS = 10_000;

/** Keeps a connection to one guest, and knows whether it answers. */
export class Guest {
  state: "connecting" | "up" | "down" = "connecting";
  /** Why it is down. */
  problem: string | null = null;
  /** Carries callers' own calls. They may fill it, so the gateway's go by another connection. */
  readonly passThrough: SessionManager;
  readonly #closing = new AbortController();
  readonly #watching: Promise<void>;
  #vm: VM | undefined;
  #unwitnessed = false;
  #witnessing: Promise<void> | undefined;
  /** Aborted when the wait for another serving process is over, however it ended. */
  #replacement: AbortController | undefined;

  constructor(
    readonly entry: GuestEntry,
    private readonly changes: Changes,
  ) {
    this.passThrough = new SessionManager(parseTarget(entry.target));
    // Where that reaches a new private agent, callers know it by its instance id.
    this.passThrough.redial = true;
    // A new connection may follow a restore. A call by the gateway's own client shows that to the agent, so one goes first.
    this.passThrough.beforeUse = () =>
      this.check().catch((error: Error) => {
        throw this.problem ? new Error(this.problem) : error;
      });
    this.#watching = this.#watch();
  }

  /** The client, while the guest answers. */
  get vm(): VM | undefined {
    return this.state === "up" ? this.#vm : undefined;
  }

  /** The client, for a request. It fails soon if the guest is down. */
  async reach(): Promise<VM> {
    if (this.state === "connecting") await this.changes.until(() => this.state !== "connecting", FIRST_WAIT_MS);
    await this.changes.until(() => this.vm, RETURN_WAIT_MS);
    if (this.vm) return this.vm;
    throw this.#unavailable(this.problem ?? "it has not answered yet");
  }

  /** Makes a call that the guest should answer at once. */
  async ask<Answer>(call: (vm: VM, options: { signal: AbortSignal }) => Promise<Answer>): Promise<Answer> {
    const vm = await this.reach();
    const signal = AbortSignal.timeout(ANSWER_WAIT_MS);
    return call(vm, { signal }).catch((error) => {
      throw signal.aborted ? this.#unavailable(`it did not answer within ${ANSWER_WAIT_MS} ms`) : error;
    });
  }

  /** What the guest says now, since it may have been replaced a moment ago. */
  async check(verb?: Verb): Promise<BackendInfo> {
    const info = await this.ask((vm, options) => vm.refreshInfo(options));
    if (verb === undefined || info.capabilities.includes(verb)) return info;
    throw new VMError("DISABLED", `the verb ${verb} is not in force in guest ${this.entry.name}`, { capability: verb });
  }

  /**
   * To be called when a request has been passed through, and when its answer begins. A caller in HTTP cannot show the agent
   * that a restore has undone its call. So the gateway's own client makes one after it, which the restore would undo too.
   */
  witness(): void {
    this.#unwitnessed = true;
    this.#witnessing ??= this.#witnessAll();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#watching;
    await this.passThrough.close();
  }

  async #witnessAll(): Promise<void> {
    while (this.#unwitnessed) {
      this.#unwitnessed = false;
      await this.vm?.refreshInfo().catch(() => {});
      await setTimeout(WITNESS_EVERY_MS, undefined, { ref: false });
    }
    this.#witnessing = undefined;
  }

  async #watch(): Promise<void> {
    const { signal } = this.#closing;
    const onConnection = (event: ConnectionEvent): void =>
      event.state === "lost" ? this.#lose(event.error) : this.#become("up");
    while (!signal.aborted) {
      try {
        const { target, token } = this.entry;
        this.#vm = await connect(target, { token, signal, onConnection, waitMs: 0 });
        for (;;) {
          this.#become("up");
          await setTimeout(PROBE_EVERY_MS, undefined, { signal });
          await this.#vm.refreshInfo({ signal });
        }
      } catch (error) {
        const vm = this.#vm;
        this.#vm = undefined;
        this.#become(signal.aborted ? new Error("it was removed") : (error as Error));
        await vm?.close();
      }
      await setTimeout(REDIAL_MS, undefined, { signal }).catch(() => {});
    }
  }

  /**
   * An agent that outlives its serving process keeps listening meanwhile, so one new connection tells the two cases
   * apart: it is refused at once if the guest is down, and otherwise waits for the next serving process.
   */
  #lose(error: Error): void {
    if (!this.vm?.info.capabilities.includes("outlive")) {
      this.#become(error);
      return;
    }
    this.state = "connecting";
    const { target, token } = this.entry;
    this.#replacement = new AbortController();
    const over = this.#replacement.signal;
    const timer = globalThis.setTimeout(() => this.#become(error), REPLACEMENT_WAIT_MS);
    over.addEventListener("abort", () => clearTimeout(timer));
    connect(target, { token, signal: over, waitMs: 0 }).then(
      (probe) => {
        if (!over.aborted) this.#become("up");
        return probe.close();
      },
      (reason: Error) => over.aborted || this.#become(reason),
    );
  }

  #become(news: "up" | Error): void {
    this.#replacement?.abort();
    const state = news === "up" && this.#vm ? "up" : "down";
    this.problem = news === "up" ? null : news.message;
    if (state === this.state) return;
    this.state = state;
    if (this.#closing.signal.aborted) return;
    log(state === "up" ? "info" : "warn", `guest-${state}`, { guest: this.entry.name, problem: this.problem });
    this.changes.tell();
  }

  #unavailable(reason: string): VMError {
    return new VMError("UNAVAILABLE", `guest ${this.entry.name} is down: ${reason}`, { started: "no" });
  }
}
