import { setTimeout } from "node:timers/promises";
import { type BackendInfo, type ConnectionEvent, connect, type VM, VMError } from "@guestwire/client";
import { parseTarget, SessionManager } from "@guestwire/transport";
import type { Changes } from "../changes.ts";
import type { Variables } from "../execs/environment.ts";
import { log } from "../log.ts";

/**
 * A guest's configuration. Its variables apply to everything that the /v1 routes run, unless a request overrides them.
 */
export interface GuestEntry extends Variables {
  name: string;
  target: string;
  /** The agent's own token, which callers of the gateway never see. */
  token?: string;
}

/** The operations that the /v1 routes offer. Each is named after the capability that it needs from the agent. */
export const VERBS = ["exec", "terminal", "files", "stats"] as const;
export type Verb = (typeof VERBS)[number];

const PROBE_EVERY_MS = 5000;
const REDIAL_MS = 1000;
const FOLLOW_UP_EVERY_MS = 100;
/** How long a request waits for a guest that is "connecting", and then for one that is "down" to come back. */
const FIRST_WAIT_MS = 30_000;
const RETURN_WAIT_MS = 2000;
const ANSWER_WAIT_MS = 30_000;
/**
 * How long an agent may take to replace its serving process before the guest counts as down. It allows for emulation.
 */
const REPLACEMENT_WAIT_MS = 10_000;

/**
 * Keeps the gateway connected to one guest: it dials, probes every few seconds, redials, and tracks the guest's state.
 */
export class Guest {
  state: "connecting" | "up" | "down" = "connecting";
  /** The reason why the guest is down. */
  problem: string | null = null;
  /** The connection for pass-through calls. Callers can use up its streams, so the gateway's own calls use another. */
  readonly passThrough: SessionManager;
  readonly #closing = new AbortController();
  readonly #watching: Promise<void>;
  #vm: VM | undefined;
  #followUpDue = false;
  #followingUp: Promise<void> | undefined;
  /** Aborted when the wait for the agent's new serving process ends, whether or not that process came. */
  #replacement: AbortController | undefined;

  constructor(
    readonly entry: GuestEntry,
    private readonly changes: Changes,
  ) {
    this.passThrough = new SessionManager(parseTarget(entry.target));
    // Redial even a target that starts a new private agent each time. Callers notice the new agent by its instance id.
    this.passThrough.redial = true;
    // The guest may have been restored from a snapshot since the last connection. The agent learns that only from the
    // gateway's own client, so that client makes a call before a new pass-through connection is used.
    this.passThrough.beforeUse = () =>
      this.check().catch((error: Error) => {
        throw this.problem ? new Error(this.problem) : error;
      });
    this.#watching = this.#watch();
  }

  /** The connected client, or undefined while the guest is not up. */
  get vm(): VM | undefined {
    return this.state === "up" ? this.#vm : undefined;
  }

  /** Returns the client for a request to use. If the guest is down, it throws after a short wait. */
  async reach(): Promise<VM> {
    if (this.state === "connecting") await this.changes.until(() => this.state !== "connecting", FIRST_WAIT_MS);
    await this.changes.until(() => this.vm, RETURN_WAIT_MS);
    if (this.vm) return this.vm;
    throw this.#unavailable(this.problem ?? "it has not answered yet");
  }

  /** Makes a call that the guest should answer at once, and fails it if no answer comes within ANSWER_WAIT_MS. */
  async ask<Answer>(call: (vm: VM, options: { signal: AbortSignal }) => Promise<Answer>): Promise<Answer> {
    const vm = await this.reach();
    const signal = AbortSignal.timeout(ANSWER_WAIT_MS);
    return call(vm, { signal }).catch((error) => {
      throw signal.aborted ? this.#unavailable(`it did not answer within ${ANSWER_WAIT_MS} ms`) : error;
    });
  }

  /**
   * Fetches the agent's Info afresh, since the agent may just have been replaced. Throws if it does not allow `verb`.
   */
  async check(verb?: Verb): Promise<BackendInfo> {
    const info = await this.ask((vm, options) => vm.refreshInfo(options));
    if (verb === undefined || info.capabilities.includes(verb)) return info;
    throw new VMError("DISABLED", `the verb ${verb} is not in force in guest ${this.entry.name}`, { capability: verb });
  }

  /**
   * Makes sure that the gateway's own client calls the agent soon. Call it when a pass-through request has been sent,
   * and again when its answer begins.
   *
   * An agent detects that it was restored from a snapshot when a client reports calls that the agent does not remember.
   * A pass-through caller speaks HTTP, and cannot make such a report. But a restore that undoes the caller's call also
   * undoes a later call by the gateway's client, which does report it.
   */
  scheduleFollowUp(): void {
    this.#followUpDue = true;
    this.#followingUp ??= this.#followUpWhileDue();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#watching;
    await this.passThrough.close();
  }

  async #followUpWhileDue(): Promise<void> {
    while (this.#followUpDue) {
      this.#followUpDue = false;
      await this.vm?.refreshInfo().catch(() => {});
      await setTimeout(FOLLOW_UP_EVERY_MS, undefined, { ref: false });
    }
    this.#followingUp = undefined;
  }

  async #watch(): Promise<void> {
    const { signal } = this.#closing;
    const onConnection = (event: ConnectionEvent): void =>
      event.state === "lost" ? this.#onConnectionLost(event.error) : this.#setState("up");
    while (!signal.aborted) {
      try {
        const { target, token } = this.entry;
        this.#vm = await connect(target, { token, signal, onConnection, waitMs: 0 });
        for (;;) {
          this.#setState("up");
          await setTimeout(PROBE_EVERY_MS, undefined, { signal });
          await this.#vm.refreshInfo({ signal });
        }
      } catch (error) {
        const vm = this.#vm;
        this.#vm = undefined;
        this.#setState(signal.aborted ? new Error("it was removed") : (error as Error));
        await vm?.close();
      }
      await setTimeout(REDIAL_MS, undefined, { signal }).catch(() => {});
    }
  }

  /**
   * Handles a lost connection. An agent with the capability `outlive` keeps its socket listening while it replaces its
   * serving process. So one new connection tells a replacement from a guest that is down: in the first case it waits
   * for the new process, and in the second it is refused at once.
   */
  #onConnectionLost(error: Error): void {
    if (!this.vm?.info.capabilities.includes("outlive")) {
      this.#setState(error);
      return;
    }
    this.state = "connecting";
    const { target, token } = this.entry;
    this.#replacement = new AbortController();
    const over = this.#replacement.signal;
    const timer = globalThis.setTimeout(() => this.#setState(error), REPLACEMENT_WAIT_MS);
    over.addEventListener("abort", () => clearTimeout(timer));
    connect(target, { token, signal: over, waitMs: 0 }).then(
      (probe) => {
        if (!over.aborted) this.#setState("up");
        return probe.close();
      },
      (reason: Error) => over.aborted || this.#setState(reason),
    );
  }

  #setState(outcome: "up" | Error): void {
    this.#replacement?.abort();
    const state = outcome === "up" && this.#vm ? "up" : "down";
    this.problem = outcome === "up" ? null : outcome.message;
    if (state === this.state) return;
    this.state = state;
    if (this.#closing.signal.aborted) return;
    log(state === "up" ? "info" : "warn", `guest-${state}`, { guest: this.entry.name, problem: this.problem });
    this.changes.emit();
  }

  #unavailable(reason: string): VMError {
    return new VMError("UNAVAILABLE", `guest ${this.entry.name} is down: ${reason}`, { started: "no" });
  }
}
