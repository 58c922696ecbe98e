// What the soak runs against: an agent, a gateway in front of it, and clients that reach the agent by different paths.
// A relay is a proxy in this process that cuts each connection after a random count of bytes.
//
//   client ──────────────────────────────▶ agent
//   client ─▶ relay ─────────────────────▶ agent     (two of these, and one more for the bare protocol)
//   client ─▶ relay ─▶ gateway ─▶ relay ─▶ agent
//   HTTP calls ──────▶ gateway ─▶ relay ─▶ agent
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { VM } from "@guestwire/client";
import type { createClient, FileService } from "@guestwire/client/proto";
import { killCommand } from "@guestwire/conformance";
import { Relay } from "@guestwire/conformance/relay";
import { builtFile } from "@guestwire/linux";
import { startAgent } from "@guestwire/testing";
import type { Dice } from "@guestwire/testing/dice";
import { dial, parseTarget } from "@guestwire/transport";
import type * as Machines from "@guestwire/vm";
import { hasCode, isRefusedStart } from "./agent-errors.ts";
import { connect, proto } from "./built-client.ts";
import { CpuMeter } from "./cpu.ts";
import { EarlyCancels } from "./early-cancels.ts";
import { Gateway, GUEST } from "./gateway.ts";
import { StoredExecutions } from "./stored-executions.ts";
import { Tally } from "./tally.ts";

const KiB = 1024;
/** A connection must be able to carry all that its calls send again after a cut, or none of them would get through. */
const CUT_BYTES = { base: 32 * KiB, forEachJob: KiB };
/** Fewer records than a part makes, but so many more than run at once that none is dropped before its job has read it. */
const MAX_FINISHED = 8192;
/** The budget grows with the concurrency. Each job's share is a little more than a start with open input reserves. */
const BUDGET_BYTES = { least: 32 * KiB * KiB, forEachJob: 512 * KiB };
/** Large enough that starts are refused by the budget, and never by this limit. */
const MAX_RUNNING = 4096;
const REPLACEMENT_WAIT_MS = 300_000;
const POLL_MS = 20;

export interface RigOptions {
  seed: number;
  concurrency: number;
  /** Boots a guest for the agent. */
  vm: boolean;
  idMemoryMs: number;
}

export class Rig {
  readonly tally = new Tally();
  /** The agent's own address. */
  target = "";
  workspace = "";
  /** A client whose connection no relay cuts. The soak's own questions use it too. */
  direct!: VM;
  /** Each path's client, and how often jobs take that path relative to the others. */
  readonly paths: { vm: VM; weight: number }[] = [];
  /** The file service through a relay, with no client to repeat its calls. */
  bareFiles!: ReturnType<typeof createClient<typeof FileService>>;
  gateway!: Gateway;
  stored!: StoredExecutions;
  /** The signatures of one-shot commands whose gateway was killed. Their programs may be left waiting for input. */
  readonly ownerless = new Set<string>();
  readonly earlyCancels = new EarlyCancels();
  readonly servingProcessKills = { begun: 0, ended: 0 };
  /** Undefined if the agent is in a guest. */
  cpu: CpuMeter | undefined;
  /** Holds the agent's state, the gateway's data, and what `heap-probe.cjs` writes. */
  directory = "";
  #cutsCounted = 0;
  readonly #relays: Relay[] = [];
  readonly #closers: (() => unknown)[] = [];
  #closed: Promise<unknown> | undefined;

  constructor(readonly options: RigOptions) {}

  async open(): Promise<void> {
    this.directory = await mkdtemp(join(tmpdir(), "guestwire-soak-"));
    this.#closers.push(() => rm(this.directory, { recursive: true, force: true }));
    const probe = JSON.stringify(join(import.meta.dirname, "heap-probe.cjs"));
    const env = { NODE_OPTIONS: `--expose-gc --require ${probe}`, SOAK_PROBE_DIR: this.directory };
    await this.#startAgent(env);

    const gateway = new Gateway(await this.#relayTo(this.target), join(this.directory, "gateway"), env);
    await gateway.start();
    this.#closers.push(() => gateway.stop());
    this.gateway = gateway;
    this.stored = new StoredExecutions(gateway, this.tally);

    this.direct = await this.#connect(this.target);
    this.workspace = await this.direct.files.realpath(".");
    const passThrough = await this.#relayTo(`unix:${gateway.socketPath}`, `http://localhost/guests/${GUEST}`);
    this.paths.push(
      { vm: this.direct, weight: 6 },
      { vm: await this.#connect(await this.#relayTo(this.target)), weight: 9 },
      { vm: await this.#connect(await this.#relayTo(this.target)), weight: 9 },
      // A call through the gateway costs several times the CPU time of the others.
      { vm: await this.#connect(passThrough, gateway.token), weight: 1 },
    );
    const transport = proto.createTransport(await this.#relayTo(this.target));
    this.#closers.push(() => transport.close());
    this.bareFiles = proto.createClient(proto.FileService, transport);
  }

  close(): Promise<unknown> {
    this.#closed ??= this.#closers.reduceRight<Promise<unknown>>(
      (before, next) => before.then(next, next),
      Promise.resolve(),
    );
    return this.#closed;
  }

  pickClient(dice: Dice): VM {
    return dice.weighted(this.paths).vm;
  }

  /** Has the relays cut connections as often as this many jobs at once can bear. With 0 they stop cutting. */
  cutConnectionsFor(jobs: number): void {
    const cuts = (): number => this.#relays.reduce((sum, { faults }) => sum + faults, 0);
    this.tally.add("cut connections", cuts() - this.#cutsCounted);
    const typical = CUT_BYTES.base + CUT_BYTES.forEachJob * jobs;
    for (const relay of this.#relays) {
      relay.chaos(jobs > 0 ? { minBytes: typical / 8, maxBytes: typical * 2 } : undefined);
      // The setting holds only for new connections. These cuts come between rounds, so they are not counted.
      relay.cut();
    }
    this.#cutsCounted = cuts();
  }

  /** Cuts the open connections of one relay now, however few bytes they have carried. */
  cutOneRelay(dice: Dice): void {
    const busy = this.#relays.filter(({ openConnections }) => openConnections > 0);
    if (busy.length > 0) dice.pick(busy).cut();
  }

  /** Resolves once another serving process answers. The signal is sent by a command, so that this works in a guest. */
  async killServingProcess(name: "KILL" | "TERM"): Promise<void> {
    const { direct } = this;
    const signal = AbortSignal.timeout(REPLACEMENT_WAIT_MS);
    const { pid } = (await direct.stats({ signal })).agent;
    this.servingProcessKills.begun++;
    while ((await direct.stats({ signal })).agent.pid === pid) {
      this.cpu?.beforeKill("servingProcess", pid);
      await direct.exec({ ...killCommand(pid, name), signal }).catch((error) => {
        // A full budget may refuse this command or evict its result. The pid shows whether it has to be repeated.
        if (!isRefusedStart(error) && !hasCode(error, "EXPIRED")) throw error;
      });
      await setTimeout(POLL_MS, undefined, { signal });
    }
    this.servingProcessKills.ended++;
    this.tally.add("kills of the serving process");
  }

  async killGateway(whileDown: () => Promise<unknown>): Promise<void> {
    this.cpu?.beforeKill("gateway", this.gateway.pid);
    await this.gateway.killAndRestart(whileDown);
    this.tally.add("kills of the gateway");
  }

  async #startAgent(env: Record<string, string>): Promise<void> {
    const { concurrency, idMemoryMs, vm } = this.options;
    const args = Object.entries({
      "--id-memory-ms": idMemoryMs,
      "--max-finished": MAX_FINISHED,
      "--max-running": MAX_RUNNING,
      "--memory-budget-bytes": Math.max(BUDGET_BYTES.least, BUDGET_BYTES.forEachJob * concurrency),
    }).flatMap(([flag, value]) => [flag, String(value)]);
    if (vm) {
      const { createVM }: typeof Machines = await import(builtFile("vm.js"));
      const guest = await createVM({ agentArgs: args });
      this.#closers.push(() => guest.dispose());
      this.target = guest.target;
      return;
    }
    const agent = await startAgent({ args: [...args, "--state-dir", join(this.directory, "state")], env });
    this.#closers.push(agent.stop);
    this.target = agent.target;
    this.cpu = new CpuMeter(() => ({ gateway: this.gateway.pid, servingProcess: agent.pid, keeper: agent.keeperPid }));
  }

  /** Resolves with a relay's target. That is a URL with the same path if `like` is a URL, and else a Unix socket. */
  async #relayTo(upstream: string, like = upstream): Promise<string> {
    const target = parseTarget(upstream);
    const relay = new Relay(() => dial(target), this.options.seed * 10 + this.#relays.length);
    await relay.listen(like);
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
