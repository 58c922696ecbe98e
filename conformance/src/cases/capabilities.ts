// Checks that Info tells the truth. A backend must serve every capability that it declares, and must refuse a request
// for any other instead of silently ignoring the field.
import { inspect } from "node:util";
import { CAPABILITIES, type Capability, Overflow, RPC_STATUS, Status } from "@guestwire/protocol";
import { BackendError } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import type { Case, Context } from "../case.ts";
import { COUNT, MiB, runs } from "./support/programs.ts";
import { attach, follow, type Start } from "./support/reader.ts";
import { code, recordOf, recordWhen, spawnOwned } from "./support/records.ts";
import { execute, streamedWays, waysToStart } from "./support/ways.ts";

const bytes = (text: string): Buffer => Buffer.from(text);

/** For each capability, the start fields that request it. Some values look empty, and still count as a request. */
const ASKING: [Capability, (t: Context) => Start[]][] = [
  ["user", () => [{ user: "0" }, { user: "nobody" }]],
  ["records", () => [{ labels: { key: "value" } }, { labels: { key: "" } }]],
  ["script", () => [{ script: bytes(":") }, { script: bytes("") }]],
  [
    "bytes",
    (t) => [
      { command: "", commandBytes: bytes("/bin/sh") },
      { args: [], argsBytes: t.sh(COUNT).args?.map(bytes) },
      { cwd: "", cwdBytes: bytes(t.dir) },
    ],
  ],
  ["names", (t) => [{ name: t.id() }]],
  ["sessions", (t) => [{ session: { name: t.id() } }]],
  ["terminal", () => [{ terminal: {} }, { terminal: { cols: 100, rows: 30 } }]],
  ["limits.memory", () => [{ limits: { memoryBytes: BigInt(64 * MiB) } }]],
  ["limits.pids", () => [{ limits: { pids: 16 } }]],
  ["limits.cpus", () => [{ limits: { cpus: 1 } }]],
  ["limits.rlimits", () => [{ limits: { rlimits: { core: { soft: 0n, hard: 0n } } } }]],
];

export const capabilities: Case[] = [
  {
    name: "capabilities/required",
    rules: ["1.4"],
    needs: ["protocol"],
    async run(t) {
      const declared = t.info.capabilities;
      const core = t.has("exec") ? "exec" : "oneshot";
      const relying = (requiredCapabilities: string[]) => ({ ...t.sh(COUNT), requiredCapabilities });
      const unknown = { code: "UNSUPPORTED", capability: "no-such-thing" } as const;
      const ways = waysToStart(t);
      for (const { name, run } of ways) {
        await t.rejects(`${name}, with it last`, run(relying([core, unknown.capability])), unknown);
        await t.rejects(`${name}, with it first`, run(relying([unknown.capability, core])), unknown);
        await run(relying([...declared, core]));
      }
      const lookAlikes = [core.toUpperCase(), core.slice(0, -1), `${core}.more`, "wire", "limits"];
      for (const capability of [...CAPABILITIES.filter((name) => !declared.includes(name)), ...lookAlikes]) {
        await lacks(t, `a start that requires "${capability}"`, execute(t, relying([capability])), capability);
      }
      t.equal("the count of runs", await runs(t), ways.length);
    },
  },
  ...ASKING.map(([capability, changes]): Case => {
    const isLimit = capability.startsWith("limits.");
    return {
      name: `capabilities/${capability.replace(".", "-")}`,
      rules: isLimit ? ["1.12", "14.5"] : ["1.12"],
      needs: [capability === "terminal" ? "exec" : "protocol"],
      async run(t) {
        const ways = capability === "terminal" ? streamedWays(t) : waysToStart(t);
        const asked = t.has(capability) ? changes(t).slice(0, 1) : changes(t);
        for (const change of asked) {
          for (const { name, run } of ways) {
            const call = run({ ...t.sh(COUNT), ...change });
            await servedAsDeclared(t, `${name} with ${inspect(change, { depth: 4 })}`, call, capability);
          }
        }
        if (!t.has(capability)) t.equal("the count of runs", await runs(t), 0);
      },
    };
  }),
  {
    name: "capabilities/truncate",
    rules: ["1.12"],
    needs: ["protocol"],
    async run(t) {
      const call = execute(t, { ...t.sh(COUNT), onOverflow: Overflow.TRUNCATE });
      await servedAsDeclared(t, "Exec with OVERFLOW_TRUNCATE", call, "truncate");
      t.equal("the count of runs", await runs(t), t.has("truncate") ? 1 : 0);
    },
  },
  {
    name: "capabilities/detach",
    rules: ["1.12"],
    needs: ["exec"],
    async run(t) {
      const keyless = t.process.spawn({ ...t.sh(COUNT), id: t.id() });
      await servedAsDeclared(t, "Spawn with no owner_key", keyless, "detach");
      const owner = await spawnOwned(t, t.sh("echo a; exec sleep 600"));
      await recordWhen(t, "the program's output", owner.id, ({ outputBytes }) => outputBytes === 2n);
      await servedAsDeclared(t, "Ack with detach", t.process.ack({ ...owner, cursor: 2n, detach: true }), "detach");
      if (t.has("detach")) return;
      const unchanged = { attached: true, ownerEpoch: 1, acknowledged: 0n };
      t.like("the record after the refused Ack", await recordOf(t, owner.id), unchanged);
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "capabilities/fields-of-other-calls",
    rules: ["1.12"],
    needs: ["exec"],
    async run(t) {
      const owner = await spawnOwned(t, { command: "cat", openStdin: true });
      await servedAsDeclared(t, "Get with or_name", t.process.get({ id: owner.id, orName: true }), "names");
      const hangUp = t.process.writeInput({ ...owner, offset: 0n, data: bytes("x"), hangUp: true });
      await servedAsDeclared(t, "WriteInput with hang_up", hangUp, "terminal");
      if (t.has("terminal")) return;
      const unchanged = { status: Status.RUNNING, input: { offset: 0n, ended: false } };
      t.like("the record after the refused write", await recordOf(t, owner.id), unchanged);
    },
  },
  {
    name: "capabilities/methods",
    rules: ["1.12", "1.3"],
    needs: ["exec"],
    async run(t) {
      const { process } = t;
      const id = t.id();
      const calls: [string, Capability, () => Promise<unknown>][] = [
        ["List", "records", () => process.list({ pageSize: 1 })],
        ["Wait", "records", () => process.wait({ id })],
        ["ReadOutput", "records", () => process.readOutput({ id })],
        ["Release", "records", () => process.release({ id })],
        ["Resize", "terminal", () => process.resize({ id, cols: 80, rows: 24 })],
        ["GetScreen", "screen", () => process.getScreen({ id })],
        ["Confirm", "confirm", () => process.confirm({ ids: [id] })],
        ["WaitUntilReady", "ready", () => process.waitUntilReady({ id, sign: { case: "text", value: "x" } })],
        ["Stats", "stats", () => t.system.stats({})],
      ];
      const open = { case: "open", value: { execution: { case: "id", value: id } } } as const;
      if (t.wire.http === "2") calls.push(["Attach", "attach", () => attach(t, open)]);
      for (const [method, capability, call] of calls) {
        const error = await refusalOf(call());
        const refused = error?.rpcStatus === "unimplemented" || error?.code === "DISABLED";
        const wanted = t.has(capability) ? "served, as Info declares" : "refused, as Info does not declare";
        t.ok(`${method} is ${wanted} "${capability}"`, refused !== t.has(capability), error?.message ?? "an answer");
      }
    },
  },
  {
    name: "capabilities/asking-for-nothing",
    rules: ["1.12", "1.2"],
    needs: ["protocol"],
    async run(t) {
      const plain = { limits: {}, onOverflow: Overflow.STOP, generatedId: true };
      for (const { name, run } of waysToStart(t)) {
        const { record } = await run({ command: "true", ...plain });
        t.like(`${name} with empty limits, OVERFLOW_STOP and generated_id`, record, { exit: code(0) });
        if (name === "Exec") continue;
        const reading = follow(t, record.id, { resumes: true }).then((reader) => reader.finish());
        const error = await refusalOf(reading);
        t.ok("`resumes` is ignored or refused by its name", !error || error.facts.capability === "snapshots", error);
      }
    },
  },
];

/**
 * If the capability is declared, the call may get any answer except UNSUPPORTED or DISABLED. Otherwise it must get one
 * of those.
 */
async function servedAsDeclared(t: Context, what: string, call: Promise<unknown>, capability: Capability) {
  if (!t.has(capability)) return lacks(t, what, call, capability);
  const error = await refusalOf(call);
  const denied = error?.code === "UNSUPPORTED" || error?.code === "DISABLED";
  t.ok(`${what} is served, as Info declares "${capability}"`, !denied, error?.message);
}

async function lacks(t: Context, what: string, call: Promise<unknown>, capability: string): Promise<void> {
  const { code, rpcStatus } = await t.rejects(what, call, { capability });
  if (code !== "UNSUPPORTED" && code !== "DISABLED") return t.fail(what, "UNSUPPORTED or DISABLED", String(code));
  t.equal(`${what}: the RPC status`, rpcStatus, RPC_STATUS[code]);
}

/** The error that a call is answered with, if any. */
async function refusalOf(call: Promise<unknown>): Promise<BackendError | undefined> {
  const error = await call.then(() => undefined, fromRpcError);
  if (error === undefined || error instanceof BackendError) return error;
  throw error;
}
