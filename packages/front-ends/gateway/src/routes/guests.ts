import { z } from "@hono/zod-openapi";
import { namesAreDistinct, valuesOf } from "../execs/environment.ts";
import type { Executions } from "../execs/executions.ts";
import { NAME_GIVEN_TWICE, variableFields } from "../execs/record.ts";
import { type Guest, VERBS } from "../guests/guest.ts";
import { GUEST_NAME, type Guests } from "../guests/guests.ts";
import { type App, answer, answers, ByName, jsonBody } from "./schemas.ts";

const NewGuest = z
  .strictObject({
    name: z.string().regex(GUEST_NAME),
    target: z.string().describe("Any but command: and local:"),
    token: z
      .string()
      .regex(/^[!-~]+$/)
      .optional()
      .describe("The agent's own token"),
    ...variableFields("Always masked"),
  })
  .refine(namesAreDistinct, NAME_GIVEN_TWICE)
  .openapi("NewGuest");

const Verbs = z.array(z.enum(VERBS)).describe("What its agent allows");

const GuestRecord = z
  .object({
    name: z.string(),
    target: z.string(),
    state: z.enum(["connecting", "up", "down"]),
    problem: z.string().nullable().describe("Why it is down"),
    envNames: z.array(z.string()),
    verbs: Verbs,
  })
  .openapi("Guest");
export type GuestRecord = z.infer<typeof GuestRecord>;

const Health = z
  .object({
    status: z.literal("ok"),
    verbs: Verbs,
    instanceId: z.string(),
    version: z.string(),
    kernelRelease: z.string(),
    machine: z.string(),
  })
  .openapi("Health");

export function addGuestRoutes(app: App, guests: Guests, executions: Executions): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/guests",
      summary: "List the guests",
      responses: answers({ 200: answer("All of them", z.object({ guests: z.array(GuestRecord) })) }),
    },
    (c) => c.json({ guests: guests.all().map(describe) }, 200),
  );
  app.openapi(
    {
      method: "post",
      path: "/v1/guests",
      summary: "Add a guest, which need not be up yet",
      request: { body: jsonBody(NewGuest) },
      responses: answers({ 201: answer("It was added", GuestRecord) }),
    },
    (c) => c.json(describe(guests.add(c.req.valid("json"))), 201),
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/guests/{name}",
      summary: "Read a guest's entry",
      request: { params: ByName },
      responses: answers({ 200: answer("The entry", GuestRecord) }),
    },
    (c) => c.json(describe(guests.get(c.req.valid("param").name)), 200),
  );
  app.openapi(
    {
      method: "delete",
      path: "/v1/guests/{name}",
      summary: "Cancel a guest's durable executions and remove it. Their logs stay",
      request: { params: ByName },
      responses: answers({ 204: { description: "It was removed" } }),
    },
    async (c) => {
      await executions.removeGuest(c.req.valid("param").name);
      return c.body(null, 204);
    },
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/guests/{name}/health",
      summary: "Ask a guest whether it is well, and what it allows",
      request: { params: ByName },
      responses: answers({ 200: answer("It answered", Health) }),
    },
    async (c) => {
      const info = await guests.get(c.req.valid("param").name).check();
      return c.json(Health.parse({ ...info, status: "ok", verbs: verbsIn(info.capabilities) }), 200);
    },
  );
  app.openapi(
    {
      method: "post",
      path: "/v1/guests/{name}/restored",
      summary: "Tell a guest that it was restored from a snapshot, or cloned",
      request: {
        params: ByName,
        body: jsonBody(z.strictObject({ setClock: z.boolean().default(false).describe("To the gateway's") })),
      },
      responses: answers({ 200: answer("Its new instance id", z.object({ instanceId: z.string() })) }),
    },
    async (c) => {
      const { setClock } = c.req.valid("json");
      const guest = guests.get(c.req.valid("param").name);
      const info = await guest.ask((vm, call) => vm.restored({ ...call, clock: setClock ? new Date() : undefined }));
      return c.json({ instanceId: info.instanceId }, 200);
    },
  );
}

function describe({ entry, state, problem, vm }: Guest): GuestRecord {
  const { name, target } = entry;
  return {
    name,
    target,
    state,
    problem,
    envNames: Object.keys(valuesOf(entry)),
    verbs: verbsIn(vm?.info.capabilities),
  };
}

function verbsIn(capabilities: string[] = []): GuestRecord["verbs"] {
  return VERBS.filter((verb) => capabilities.includes(verb));
}
