// The listeners of reverse tunnels, by id. A Listen call creates a listener, reattaches to the one with its id, or
// replaces one at the same address that has no call.
import { setTimeout } from "node:timers/promises";
import type { Credentials } from "@guestwire/linux";
import type { ListenRequest } from "@guestwire/protocol";
import type { Call } from "../call.ts";
import type { AgentContext } from "../context.ts";
import { Fault, invalid, limitFacts, quote } from "../fault.ts";
import { checkId } from "../field-checks.ts";
import { type HeldDescriptors, KEY, MAX_LISTENERS } from "../keeper/descriptors.ts";
import type { Capabilities } from "../system/capabilities.ts";
import { credentialsFor } from "../users/credentials.ts";
import { accountOf } from "../users/look-up.ts";
import { Binding, type BindingStore, type ListenAddress } from "./binding.ts";
import { socketPathOf } from "./endpoint.ts";
import { type Accepted, type Announce, Listener } from "./listener.ts";
import { TunnelQuota } from "./quota.ts";

/** The memory for a listener's objects and timers. Its record in the shared memory is charged separately. */
const LISTENER_BYTES = 4096;
const MAX_CLOSED_IDS = 1024;
/** How long a close waits for the socket file to be removed. The file may be on a hung mount. */
const REMOVAL_WAIT_MS = 2000;

/** An entry reserves its id and its address from before the binding opens until after it has closed. */
interface Entry {
  binding: Binding;
  /** Set while it listens. */
  listener?: Listener;
  /** Settles when the opening or closing that is under way is over. */
  changing?: Promise<unknown>;
}

export class Listeners {
  readonly quota: TunnelQuota;
  readonly #entries = new Map<string, Entry>();
  /**
   * The ids of recent CloseListener calls. A Listen that arrives after its own CloseListener must not create a
   * listener.
   */
  readonly #closedIds = new Set<string>();
  readonly #store: BindingStore;

  /** `ownListeners` is how many of the keeper's listener keys are used by the agent's own addresses. */
  constructor(
    private readonly context: Pick<AgentContext, "limits" | "budget" | "memory" | "defaults" | "refuseWhileStopping">,
    private readonly capabilities: Capabilities,
    descriptors: HeldDescriptors,
    ownListeners: number,
  ) {
    this.quota = new TunnelQuota(context.budget, context.limits.maxTunnels);
    const keys = Array.from({ length: MAX_LISTENERS }, (_, index) => KEY.listener(index));
    this.#store = { values: context.memory.values, descriptors, freeKeys: new Set(keys.slice(ownListeners)) };
    for (const binding of Binding.inherited(this.#store)) {
      const entry = this.#add(binding);
      if (binding.sockets.length > 0) this.#startListening(entry);
      else void this.#close(entry, closed());
    }
  }

  async listen(request: ListenRequest, call: Call, send: Announce): Promise<never> {
    const { id } = request;
    checkId(id);
    const address = this.#addressOf(request);
    const credentials = "path" in address ? await this.#credentialsOf(request.user) : undefined;
    // After each await the state is examined again, because other calls may have changed it.
    for (;;) {
      this.context.refuseWhileStopping();
      if (this.#closedIds.has(id)) throw closed();
      const entry = this.#entries.get(id) ?? this.#entryAt(address);
      if (entry?.changing) await entry.changing;
      else if (call.closed) throw new Fault("ABORTED", "the caller left");
      else if (entry?.listener && entry.binding.id === id) {
        checkSameAddress(entry.binding, address);
        return entry.listener.serve(call, send);
      } else if (entry?.listener?.hasCall === false) await this.#close(entry, closed());
      else await this.#open(id, address, credentials);
    }
  }

  /** Hands over a connection that a listener has announced. */
  take(connection: string): Accepted & { address: ListenAddress } {
    this.capabilities.require("tunnel.reverse");
    for (const { listener, binding } of this.#entries.values()) {
      const accepted = listener?.take(connection);
      if (accepted) return { ...accepted, address: binding.address };
    }
    throw new Fault("NOT_FOUND", `no connection ${quote(connection)} is waiting: it was taken, or has waited too long`);
  }

  async close(id: string): Promise<void> {
    checkId(id);
    this.#closedIds.add(id);
    for (const oldest of this.#closedIds) {
      if (this.#closedIds.size <= MAX_CLOSED_IDS) break;
      this.#closedIds.delete(oldest);
    }
    await this.#closeAll([id], closed());
  }

  stop(reason: Fault): Promise<void> {
    return this.#closeAll([...this.#entries.keys()], reason);
  }

  async #closeAll(ids: string[], reason: Fault): Promise<void> {
    const closing = ids.map(async (id) => {
      for (let entry = this.#entries.get(id); entry; entry = this.#entries.get(id))
        await (entry.changing ?? this.#close(entry, reason));
    });
    await Promise.race([Promise.all(closing), setTimeout(REMOVAL_WAIT_MS, undefined, { ref: false })]);
  }

  async #open(id: string, address: ListenAddress, credentials: Credentials | undefined): Promise<void> {
    const { maxTunnels } = this.context.limits;
    if (this.#entries.size >= maxTunnels) {
      const message = `${this.#entries.size} listeners are open, and max_tunnels is ${maxTunnels}: close one`;
      throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxTunnels", maxTunnels));
    }
    this.context.budget.admit(LISTENER_BYTES, "another listener");
    const entry = this.#add(new Binding(this.#store, id, { address }));
    const opening = entry.binding.open(credentials).then(
      () => this.#startListening(entry),
      async (error) => {
        await this.#close(entry, closed());
        throw error;
      },
    );
    entry.changing = opening.catch(() => {});
    await opening;
  }

  #add(binding: Binding): Entry {
    const entry = { binding };
    this.#entries.set(binding.id, entry);
    this.context.budget.add(LISTENER_BYTES);
    return entry;
  }

  #startListening(entry: Entry): void {
    entry.changing = undefined;
    entry.listener = new Listener(entry.binding, this.quota, this.context.limits, () => this.#close(entry, closed()));
  }

  #close(entry: Entry, reason: Fault): Promise<unknown> {
    entry.listener?.close(reason);
    entry.listener = undefined;
    entry.changing = entry.binding.close().then(() => {
      this.#entries.delete(entry.binding.id);
      this.context.budget.add(-LISTENER_BYTES);
    });
    return entry.changing;
  }

  #entryAt(address: ListenAddress): Entry | undefined {
    return [...this.#entries.values()].find(({ binding }) => isSame(binding.address, address));
  }

  #addressOf({ where, user }: ListenRequest): ListenAddress {
    if (where.case === undefined) throw invalid("port", "is missing: give 0 to 65535, or a socket_path");
    if (where.case === "socketPath") return { path: socketPathOf(where.value, this.context.defaults.workspace) };
    if (where.value > 65535) throw invalid("port", `is ${where.value}: give 0 to 65535`);
    if (user !== "") throw invalid("user", "is only for a socket: every user of the guest can connect to a port");
    return { port: where.value };
  }

  async #credentialsOf(named: string): Promise<Credentials | undefined> {
    if (named !== "") this.capabilities.require("user");
    const user = named || this.context.defaults.user;
    return user === "" ? undefined : credentialsFor(await accountOf(user));
  }
}

function closed(): Fault {
  return new Fault("INVALID_STATE", "the listener has been closed");
}

function isSame(one: ListenAddress, other: ListenAddress): boolean {
  return "port" in one ? "port" in other && one.port === other.port : "path" in other && one.path === other.path;
}

/**
 * Throws unless a repeated Listen asks for the listener's address. Port 0 matches any port, because the caller may
 * never have learned which one it got.
 */
function checkSameAddress({ id, address }: Binding, asked: ListenAddress): void {
  if (isSame(address, asked) || ("port" in address && isSame(asked, { port: 0 }))) return;
  const where = "port" in address ? `port ${address.port}` : quote(address.path);
  throw invalid("id", `${quote(id)} is that of the listener on ${where}: give another`);
}
