import { connect, type VM, VMError } from "@guestwire/client";
import * as z from "zod";
import type { Tools } from "./tools.ts";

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

  constructor(private readonly options: GuestOptions) {
    this.names = [...options.guests.keys()];
  }

  get(given: string | undefined, waitMs = CONNECT_WAIT_MS): Promise<VM> {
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
      connection = connect(target, { token: this.options.token, waitMs });
      this.#connections.set(name, connection);
      connection.catch(() => this.#connections.delete(name));
    }
    return connection;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#connections.values()].map(async (connection) => (await connection).close()));
  }
}

const PROBE_MS = 10_000;

export function addListTool(tools: Tools): void {
  const guest = z.object({
    name: z.string(),
    reachable: z.boolean(),
    error: z.string().optional(),
    system: z.string().optional(),
    workspace: z.string().optional(),
  });
  const probe = async (name: string): Promise<z.output<typeof guest>> => {
    try {
      const info = await (await tools.guests.get(name, 0)).refreshInfo({ signal: AbortSignal.timeout(PROBE_MS) });
      return {
        name,
        reachable: true,
        system: `Linux ${info.kernelRelease} ${info.machine}`,
        workspace: info.defaults.workspace,
      };
    } catch (error) {
      if (!(error instanceof VMError)) throw error;
      return { name, reachable: false, error: error.code === "ABORTED" ? "it does not answer" : error.message };
    }
  };
  tools.add(
    "env_list",
    {
      description: "Lists the Linux guests that the other tools can use, and whether each answers.",
      input: {},
      output: { guests: z.array(guest) },
      annotations: { readOnlyHint: true },
    },
    async () => {
      const guests = await Promise.all(tools.guests.names.map(probe));
      const lines = guests.map(
        (each) =>
          `${each.name}: ${each.reachable ? `${each.system}, workspace ${each.workspace}` : `unreachable (${each.error})`}`,
      );
      return { text: lines.join("\n"), fields: { guests } };
    },
  );
}
