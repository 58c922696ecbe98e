import { z } from "@hono/zod-openapi";
import type { Guests } from "../guests/guests.ts";
import { type App, answer, answers, ByName } from "./schemas.ts";

const Figures = z.record(z.string(), z.number());

const Stats = z
  .object({
    time: z.iso.datetime(),
    uptimeMs: z.number(),
    memory: Figures,
    cpu: Figures.describe("Ticks since the boot, summed over the CPUs"),
    load: z.array(z.number()).describe("Over 1, 5 and 15 minutes"),
    oomKills: z.number(),
    disks: z.array(z.object({ path: z.string(), totalBytes: z.number(), usedBytes: z.number() })),
    agent: Figures,
  })
  .openapi("Stats", { description: "What `guestwire stats --json` prints" });

export function addStatsRoute(app: App, guests: Guests): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/guests/{name}/stats",
      summary: "Read a guest's memory, CPU, load and disks",
      request: { params: ByName },
      responses: answers({ 200: answer("One reading", Stats) }),
    },
    async (c) => c.json(await guests.get(c.req.valid("param").name).ask((vm, call) => vm.stats(call)), 200),
  );
}
