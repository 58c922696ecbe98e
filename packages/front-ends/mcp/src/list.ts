import { VMError } from "@guestwire/client";
import * as z from "zod";
import { mostThatFits, startOf } from "./answer.ts";
import type { Call } from "./call.ts";
import type { Tools } from "./tools.ts";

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
