import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { Executions } from "./execs/executions.ts";
import { Guests } from "./guests/guests.ts";
import { Access } from "./http/access.ts";
import { createDispatcher } from "./http/dispatch.ts";
import { serve } from "./http/server.ts";
import { log } from "./log.ts";
import type { GatewayOptions } from "./options.ts";
import { openDatabase } from "./store/database.ts";
import { ExecutionTable } from "./store/execution-table.ts";
import { GuestTable } from "./store/guest-table.ts";
import { LogTable } from "./store/log-table.ts";
import { loadToken, Sealer } from "./store/secrets.ts";
import { Sweeper } from "./store/sweeper.ts";

export interface Gateway {
  /** `http://HOST:PORT`, with the real port, or `unix:/path`. */
  url: string;
  /** Disconnects from callers and guests. Durable executions run on, for the next start to resume. */
  close(): Promise<void>;
}

export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  mkdirSync(options.data, { recursive: true, mode: 0o700 });
  const database = await openDatabase(join(options.data, "gateway.db"));
  const closers: (() => unknown)[] = [() => database.close()];
  const close = async (): Promise<void> => {
    for (const closer of closers.splice(0).reverse()) await closer();
  };
  try {
    const sealer = new Sealer(options.keyFile ?? join(options.data, "key"));
    const access = new Access(loadToken(options), options);
    const guests = new Guests(new GuestTable(database, sealer), options.guests);
    closers.push(() => guests.close());
    const tables = { records: new ExecutionTable(database, sealer), logs: new LogTable(database, sealer, options) };
    const sweeper = new Sweeper(database, tables, options);
    closers.push(() => sweeper.close());
    const executions = new Executions(tables, guests, sealer, sweeper);
    closers.push(() => executions.close());
    const server = await serve(options, createDispatcher({ access, guests, executions }));
    closers.push(server.close);
    log("info", "ready", { url: server.url });
    return { url: server.url, close };
  } catch (error) {
    await close();
    throw error;
  }
}
