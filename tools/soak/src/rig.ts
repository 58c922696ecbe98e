// What the soak runs against: an agent, a gateway in front of it, and clients on every path to them.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect, type VM } from "@guestwire/client";
import { type Relay, startRelay } from "@guestwire/conformance/relay";
import { builtFile } from "@guestwire/linux";
import { startAgent } from "@guestwire/testing";
import type * as Machines from "@guestwire/vm";
import { type Gateway, startGateway } from "./gateway.ts";

const KiB = 1024;
/** A connection must be able to carry all that its calls send again, or none of them would get through. */
const CUT_BYTES = { base: 64 * KiB, forEachJob: 2 * KiB };
/** Fewer than a round makes, and so many more than run at once that no job's record goes before it has been read. */
const MAX_FINISHED = 8192;
/** Holds a thousand jobs with open input beside that many records. With less, history that a job will read gives way. */
const BUDGET_BYTES = KiB ** 3;
/** What the budget pays for one remembered id, in memory and in the state directory. */
const USED_ID_BYTES = 80;

export interface RigOptions {
  seed: number;
  concurrency: number;
  /** Boots a guest for the agent. */
  vm: boolean;
  idMemoryMs: number;
}

export class Rig {
  /** The agent, with nothing between. */
  target = "";
  /** For the soak's own questions. */
  direct!: VM;
  gateway!: Gateway;
  /** Direct, through cuts, through the gateway, and through both. */
  readonly clients: VM[] = [];
  /** Where `heap-probe.cjs` writes. */
  probeDir = "";
  /** Counts each Cancel whose start never arrived, as when a kill took it. Its id is barred until the guest reboots. */
  barredIds = 0;
  readonly #relays: Relay[] = [];
  readonly #closers: (() => unknown)[] = [];
  #closed: Promise<unknown> | undefined;

  constructor(readonly options: RigOptions) {}

  get cuts(): number {
    return this.#relays.reduce((sum, { faults }) => sum + faults, 0);
  }

  /** What the agent's budget pays for, apart from the ids that it rightly keeps until the guest reboots. */
  async budgetBytes(): Promise<number> {
    return Math.max((await this.direct.stats()).agent.budgetUsedBytes - this.barredIds * USED_ID_BYTES, 0);
  }

  async open(): Promise<void> {
    this.probeDir = await mkdtemp(join(tmpdir(), "guestwire-soak-"));
    this.#closers.push(() => rm(this.probeDir, { recursive: true, force: true }));
    const probe = JSON.stringify(join(import.meta.dirname, "heap-probe.cjs"));
    const env = { NODE_OPTIONS: `--expose-gc --require ${probe}`, SOAK_PROBE_DIR: this.probeDir };
    await this.#startAgent(env);
    this.gateway = await startGateway(await this.#cutting(this.target), join(this.probeDir, "gateway"), env);
    this.#closers.push(this.gateway.stop);

    const { target, token } = this.gateway;
    this.direct = await this.#connect(this.target);
    this.clients.push(
      this.direct,
      await this.#connect(await this.#cutting(this.target)),
      await this.#connect(await this.#cutting(this.target)),
      await this.#connect(target, token),
      await this.#connect(await this.#cutting(target), token),
    );
  }

  /** Cuts the relays' connections now, and later ones as often as this many jobs at once can bear. 0 spares them. */
  cutFor(jobs: number): void {
    const typical = CUT_BYTES.base + CUT_BYTES.forEachJob * jobs;
    for (const relay of this.#relays) {
      relay.chaos(jobs > 0 ? { minBytes: typical / 8, maxBytes: typical * 2 } : undefined);
      relay.cut();
    }
  }

  close(): Promise<unknown> {
    this.#closed ??= this.#closers.reduceRight<Promise<unknown>>(
      (before, next) => before.then(next, next),
      Promise.resolve(),
    );
    return this.#closed;
  }

  async #startAgent(env: Record<string, string>): Promise<void> {
    const args = ["--id-memory-ms", String(this.options.idMemoryMs), "--max-finished", String(MAX_FINISHED)];
    if (this.options.vm) {
      const { createVM }: typeof Machines = await import(builtFile("vm.js"));
      const guest = await createVM({ agentArgs: args });
      this.#closers.push(() => guest.dispose());
      this.target = guest.target;
    } else {
      args.push("--state-dir", join(this.probeDir, "state"), "--memory-budget-bytes", String(BUDGET_BYTES));
      const agent = await startAgent({ args, env });
      this.#closers.push(agent.stop);
      this.target = agent.target;
    }
  }

  async #cutting(upstream: string): Promise<string> {
    const relay = await startRelay(upstream, { seed: this.options.seed + this.#relays.length });
    this.#closers.push(() => relay.close());
    this.#relays.push(relay);
    return relay.target;
  }

  async #connect(target: string, token?: string): Promise<VM> {
    const vm = await connect(target, { token });
    this.#closers.push(() => vm.close());
    return vm;
  }
}
