import { connect, type VM, VMError } from "@guestwire/client";
import { type Call, unlessAborted } from "./call.ts";

/** A guest may still be booting when it is first used. */
const CONNECT_WAIT_MS = 10_000;

export interface GuestOptions {
  /** Each guest's target, by its name. */
  guests: ReadonlyMap<string, string>;
  token: string | undefined;
}

/** Connects to each guest at its first use, so that one that is down holds up neither the start nor the others. */
export class Guests {
  readonly names: string[];
  readonly #connections = new Map<string, Promise<VM>>();
  readonly #closing = new AbortController();

  constructor(private readonly options: GuestOptions) {
    this.names = [...options.guests.keys()];
  }

  async get(given: string | undefined, call: Call, waitMs = CONNECT_WAIT_MS): Promise<VM> {
    const name = given ?? (this.names.length === 1 ? this.names[0] : undefined) ?? "";
    const target = this.options.guests.get(name);
    if (target === undefined) {
      const problem = given === undefined ? "name is missing" : `there is no guest ${JSON.stringify(given)}`;
      throw new VMError(
        given === undefined ? "INVALID_ARGUMENT" : "NOT_FOUND",
        `${problem}: give one of ${this.names.join(", ")}`,
      );
    }
    let connection = this.#connections.get(name);
    if (!connection) {
      // Give up a little before the call is due, so that the error can say why the guest could not be reached.
      const tryForMs = Math.min(waitMs, Math.floor(call.msLeft * 0.8));
      connection = connect(target, { token: this.options.token, waitMs: tryForMs, signal: this.#closing.signal });
      this.#connections.set(name, connection);
      connection.catch(() => this.#connections.delete(name));
    }
    const connected = await unlessAborted(call.due, connection);
    if (!connected)
      throw new VMError("UNAVAILABLE", `the guest ${name} does not answer: nothing was done, so try again`);
    return connected.value;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled([...this.#connections.values()].map(async (connection) => (await connection).close()));
  }
}
