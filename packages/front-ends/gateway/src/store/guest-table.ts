import type { Database } from "better-sqlite3";
import type { GuestEntry } from "../guests/guest.ts";
import type { Sealer } from "./secrets.ts";

/**
 * The guests that were added through the API. An entry may hold a token and secret variables, so it is stored
 * encrypted.
 */
export class GuestTable {
  constructor(
    private readonly database: Database,
    private readonly sealer: Sealer,
  ) {}

  all(): GuestEntry[] {
    const entries = this.database.prepare<[], Buffer>("SELECT sealed_entry FROM guests").pluck().all();
    return entries.map((sealed) => this.sealer.open(sealed));
  }

  add(entry: GuestEntry): void {
    this.database.prepare("INSERT INTO guests VALUES (?, ?)").run(entry.name, this.sealer.seal(entry));
  }

  remove(name: string): void {
    this.database.prepare("DELETE FROM guests WHERE name = ?").run(name);
  }
}
