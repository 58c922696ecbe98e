import { VMError } from "@guestwire/client";
import { parseTarget, type Target } from "@guestwire/transport";
import { Changes } from "../changes.ts";
import type { GuestTable } from "../store/guest-table.ts";
import { Guest, type GuestEntry } from "./guest.ts";

export const GUEST_NAME = /^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$/;
const MAX_GUESTS = 4096;

/** The guests by name: those of the command line, and those that the API added, which are stored. */
export class Guests {
  /** Emits when a guest comes up or goes down. */
  readonly changes = new Changes();
  readonly #guests = new Map<string, Guest>();

  constructor(
    private readonly table: GuestTable,
    given: GuestEntry[],
  ) {
    given.forEach(checkEntry);
    const entries = new Map([...table.all(), ...given].map((entry) => [entry.name, entry]));
    for (const [name, entry] of entries) this.#guests.set(name, new Guest(entry, this.changes));
  }

  all(): Guest[] {
    return [...this.#guests.values()];
  }

  find(name: string): Guest | undefined {
    return this.#guests.get(name);
  }

  get(name: string): Guest {
    const guest = this.find(name);
    if (!guest) throw new VMError("NOT_FOUND", `there is no guest ${JSON.stringify(name)}: GET /v1/guests lists them`);
    return guest;
  }

  add(entry: GuestEntry): Guest {
    const { kind } = checkEntry(entry);
    if (kind === "command" || kind === "local") {
      const message = "a command: or local: target would run a program on the gateway's host: give it with --guest";
      throw new VMError("PERMISSION_DENIED", message, { field: "target" });
    }
    if (this.#guests.has(entry.name)) {
      throw new VMError("ALREADY_EXISTS", `there is a guest ${entry.name} already: remove it first`, { field: "name" });
    }
    if (this.#guests.size >= MAX_GUESTS) {
      throw new VMError("QUOTA_EXCEEDED", `the gateway has ${MAX_GUESTS} guests, its limit: remove one`);
    }
    this.table.add(entry);
    const guest = new Guest(entry, this.changes);
    this.#guests.set(entry.name, guest);
    return guest;
  }

  async remove(name: string): Promise<void> {
    const guest = this.get(name);
    this.table.remove(name);
    this.#guests.delete(name);
    await guest.close();
  }

  async close(): Promise<void> {
    await Promise.all(this.all().map((guest) => guest.close()));
  }
}

function checkEntry({ name, target }: GuestEntry): Target {
  if (!GUEST_NAME.test(name)) {
    const message = `bad guest name ${JSON.stringify(name)}: use up to 64 letters, digits, _, . and -`;
    throw new VMError("INVALID_ARGUMENT", message, { field: "name" });
  }
  try {
    return parseTarget(target);
  } catch (cause) {
    throw new VMError("INVALID_ARGUMENT", (cause as Error).message, { field: "target" }, { cause });
  }
}
