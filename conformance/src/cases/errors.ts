import { inspect } from "node:util";
import { type AfterExit, type ErrorCodeName, RPC_STATUS } from "@guestwire/protocol";
import type { Need } from "../backend/backend.ts";
import type { Case, Context } from "../case.ts";
import { COUNT, runs, SLEEP } from "./support/programs.ts";
import { follow, type Start, start } from "./support/reader.ts";
import { recordOf, spawnOwned } from "./support/records.ts";

const X = Buffer.from("x");

/** The field that may be named, what is wrong with the start, and the capability that it takes to say so. */
const BAD_STARTS: [field: RegExp, fault: Omit<Start, "terminal">, need?: Need][] = [
  [/command/, { command: "" }],
  [/command/, { command: "a\0b" }],
  [/args/, { args: ["-c", COUNT, "a\0b"] }],
  [/cwd/, { cwd: "relative" }],
  [/cwd/, { cwd: "/a\0b" }],
  [/env/, { env: { "": "x" } }],
  [/env/, { env: { "1A": "x" } }],
  [/env/, { env: { "A=B": "x" } }],
  [/env/, { env: { A: "a\0b" } }],
  [/timeout_ms/, { timeoutMs: 0 }],
  [/after_exit/, { afterExit: 99 as AfterExit }],
  [/abandon/, { neverAbandon: true, abandonAfterMs: 1 }],
  [/labels/, { labels: { "": "x" } }, "records"],
  [/script/, { scriptArgs: ["a"] }, "script"],
  [/command/, { commandBytes: X }, "bytes"],
  [/args/, { argsBytes: [X] }, "bytes"],
  [/cwd/, { cwdBytes: Buffer.from("/") }, "bytes"],
  [/rlimits/, { limits: { rlimits: { nonsense: {} } } }, "limits.rlimits"],
  [/rlimits/, { limits: { rlimits: { nofile: { soft: 65n, hard: 64n } } } }, "limits.rlimits"],
  [/cpus/, { limits: { cpus: 0.001 } }, "limits.cpus"],
  [/cpus/, { limits: { cpus: Number.NaN } }, "limits.cpus"],
];

export const errors: Case[] = [
  {
    name: "errors/rpc-statuses",
    rules: ["2.1"],
    needs: ["protocol"],
    async run(t) {
      const { process } = t;
      const owner = await spawnOwned(t, t.sh(SLEEP));
      const { id } = owner;
      const barred = t.id();
      await process.cancel({ id: barred });
      const calls: [ErrorCodeName, () => Promise<unknown>][] = [
        ["INVALID_ARGUMENT", () => process.exec({})],
        ["INVALID_STATE", () => process.writeInput({ ...owner, data: X })],
        ["START_FAILED", () => process.exec({ command: `${t.dir}/missing`, id: t.id() })],
        ["ABORTED", () => process.exec({ command: "true", id: barred })],
        ["INTERRUPTED", () => process.get({ id: t.id(), instanceId: "another" })],
        ["NOT_FOUND", () => process.get({ id: t.id() })],
        ["ALREADY_EXISTS", () => process.exec({ command: "true", id })],
        ["ALREADY_ATTACHED", () => follow(t, id, { ownerKey: "another" })],
        ["UNSUPPORTED", () => process.exec({ command: "true", requiredCapabilities: ["no-such-thing"] })],
      ];
      for (const [code, call] of calls) {
        const error = await t.rejects(`the call for ${code}`, call(), { code, rpcStatus: RPC_STATUS[code] });
        t.match(`the message of ${code}`, error.message, /\w/);
      }
    },
  },
  {
    name: "errors/bad-starts",
    rules: ["2.2", "3.11"],
    needs: ["protocol"],
    async run(t) {
      for (const [field, fault, need = "protocol"] of BAD_STARTS) {
        if (!t.has(need)) continue;
        const request = { ...t.sh(COUNT), id: t.id(), ...fault };
        await refused(t, `Exec with ${inspect(fault)}`, t.process.exec(request), field);
        await refused(t, `Stream with ${inspect(fault)}`, start(t, request), field);
      }
      await refused(t, "a long owner key", start(t, { ...t.sh(COUNT), ownerKey: "k".repeat(129) }), /owner_key/);
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "errors/bad-calls",
    rules: ["2.2"],
    needs: ["protocol"],
    async run(t) {
      const { process } = t;
      const { id } = await spawnOwned(t, t.sh(SLEEP));
      const name = { case: "name", value: "SIGNOPE" } as const;
      await refused(t, "an unknown signal", process.signal({ id, signal: name }), /name|signal/);
      for (const value of [0, 65]) {
        await refused(t, `signal ${value}`, process.signal({ id, signal: { case: "number", value } }), /number|signal/);
      }
      await refused(t, "a long request id", process.signal({ id, requestId: "r".repeat(129) }), /request_id/);
      await refused(t, "Cancel with no id", process.cancel({}), /id/);
      await refused(t, "Stream of nothing", process.stream({})[Symbol.asyncIterator]().next(), /execution|id|start/);
      if (t.has("records")) {
        for (const pageSize of [0, 1001])
          await refused(t, `a page of ${pageSize}`, process.list({ pageSize }), /page_size/);
        await refused(t, "a made-up page token", process.list({ pageToken: "?" }), /page_token/);
        for (const maxBytes of [0, 4 * 2 ** 20 + 1]) {
          await refused(t, `a read of ${maxBytes}`, process.readOutput({ id, maxBytes, waitMs: 0 }), /max_bytes/);
        }
      }
      t.equal("the exit of the program that those calls named", (await recordOf(t, id)).exit, undefined);
    },
  },
  {
    name: "errors/say-whether-it-started",
    rules: ["2.3"],
    needs: ["protocol"],
    async run(t) {
      const [failed, barred, lost] = [t.id(), t.id(), t.id()];
      const missing = t.process.exec({ command: `${t.dir}/missing`, id: failed });
      await t.rejects("a failed start", missing, { executionId: failed, started: "no" });
      await t.process.cancel({ id: barred });
      const late = t.process.exec({ command: "true", id: barred });
      await t.rejects("a start after its Cancel", late, { executionId: barred, started: "no" });
      const stale = t.process.exec({ command: "true", id: lost, instanceId: "another" });
      await t.rejects("a start under another instance", stale, { executionId: lost, started: "unknown" });
      const { id } = await spawnOwned(t, t.sh(SLEEP));
      const foreign = t.process.ack({ id, ownerKey: "another" });
      await t.rejects("another's Ack", foreign, { executionId: id, started: "yes" });
    },
  },
  {
    name: "errors/keep-secrets",
    rules: ["2.4"],
    needs: ["protocol"],
    async run(t) {
      const secret = "s3cr3t-value";
      const request = { ...t.sh(SLEEP), id: t.id(), env: { KEY: secret }, ownerKey: `${secret}-1` };
      const { record } = await t.process.spawn(request);
      t.like("the record", record, { envNames: ["KEY"] });
      const shown = [
        record,
        await t.rejects("a NUL in a value", t.process.exec({ command: "true", env: { KEY: `${secret}\0` } })),
        await t.rejects("another command", t.process.spawn({ ...request, env: { KEY: `${secret}-2` } })),
        await t.rejects("another owner", t.process.ack({ id: request.id, ownerKey: `${secret}-3` })),
        await t.rejects("a failed start", t.process.spawn({ ...request, id: t.id(), command: `${t.dir}/missing` })),
      ];
      for (const each of shown) t.ok("no secret is shown", !inspect(each, { depth: null }).includes(secret), each);
    },
  },
];

export async function refused(t: Context, what: string, call: Promise<unknown>, field: RegExp): Promise<void> {
  const error = await t.rejects(what, call, "INVALID_ARGUMENT");
  t.match(`${what}: the field at fault`, error.facts.field ?? "", field);
}
