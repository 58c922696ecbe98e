// The `limits` of a request. They are the client's `ResourceLimits`, except that null stands for Infinity, which JSON
// lacks.
import type { ResourceLimits } from "@guestwire/client";
import { z } from "@hono/zod-openapi";

const Bound = z.int().min(0).nullable();

export const Limits = z
  .strictObject({
    memoryBytes: z.int().min(1).optional().describe("For the whole tree, with no swap"),
    pids: z.int32().min(1).optional().describe("Processes and threads in the whole tree"),
    cpus: z.number().min(0.01).optional().describe("CPU time for the whole tree, in cores"),
    rlimits: z
      .record(z.string().regex(/^[a-z]+$/), z.union([Bound, z.strictObject({ soft: Bound, hard: Bound })]))
      .optional()
      .describe("By the name after RLIMIT_, in lower case. One number sets both limits, and null is unlimited"),
  })
  .openapi("Limits");

export function toResourceLimits({ rlimits = {}, ...ofTheTree }: z.infer<typeof Limits>): ResourceLimits {
  const pairs = Object.entries(rlimits).map(([name, limit]) => {
    const { soft, hard } = limit === null || typeof limit === "number" ? { soft: limit, hard: limit } : limit;
    return [name, { soft: soft ?? Number.POSITIVE_INFINITY, hard: hard ?? Number.POSITIVE_INFINITY }];
  });
  return { ...ofTheTree, rlimits: Object.fromEntries(pairs) };
}
