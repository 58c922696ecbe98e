import { connect, type VM, VMError } from "@guestwire/client";
import * as z from "zod";
import { mostThatFits, startOf } from "./answer.ts";
import { type Call, unlessAborted } from "./call.ts";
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
      // Ending a little early lets the error say why the guest could not be reached.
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

const PROBE_MS = 10_000;

export function addListTool(tools: Tools): void {
  const guest = z.object({
    name: z.string(),
    reachable: z.boolean(),
    error: z.string().optional(),
    system: z.string().optional(),
    workspace: z.string().optional(),
  });
  const probe = async (name: string, call: Call): Promise<z.output<typeof guest>> => {
    try {
      const signal = AbortSignal.timeout(Math.min(PROBE_MS, call.msLeft));
      const info = await (await tools.guests.get(name, call, 0)).refreshInfo({ signal });
      return {
        name,
        reachable: true,
        system: `Linux ${info.kernelRelease} ${info.machine}`,
        workspace: info.defaults.workspace,
      };
    } catch (error) {
      if (!(error instanceof VMError)) throw error;
      const problem = error.code === "ABORTED" ? "it does not answer" : error.message;
      return { name, reachable: false, error: startOf(problem, tools.settings.maxOutputBytes / 8) };
    }
  };
  tools.add(
    "env_list",
    {
      title: "List guests",
      description: "Lists the Linux guests that the other tools can use, and whether each answers.",
      effect: "reads",
      input: {},
      output: {
        guests: z.array(guest),
        more: z.number().int().optional().describe("How many more guests did not fit in the answer."),
      },
    },
    async (_input, call) => {
      const { maxOutputBytes } = tools.settings;
      const all = await Promise.all(tools.guests.names.map((name) => probe(name, call)));
      const answerWith = (count: number) => {
        const [guests, more] = [all.slice(0, count), all.length - count];
        const lines = guests.map(
          (each) =>
            `${each.name}: ${each.reachable ? `${each.system}, workspace ${each.workspace}` : `unreachable (${each.error})`}`,
        );
        if (more > 0) lines.push(`[and ${more} more]`);
        return { text: lines.join("\n"), fields: { guests, ...(more > 0 && { more }) } };
      };
      return answerWith(mostThatFits(all.length, maxOutputBytes, answerWith));
    },
  );
}
