// Checks the form of errors: the code and its RPC status, the field at fault, the execution's id, and whether the
// program started. A refused start must not run its program.
import { inspect } from "node:util";
import { ConnectError } from "@connectrpc/connect";
import {
  type AckMode,
  type AfterExit,
  type ErrorCodeName,
  ErrorDetailSchema,
  type Overflow,
  RPC_STATUS,
  type SignalScope,
  Status,
} from "@guestwire/protocol";
import type { Need } from "../backend/backend.ts";
import type { Case, Context } from "../case.ts";
import { refused } from "./support/errors.ts";
import { namingCalls } from "./support/naming-calls.ts";
import { COUNT, runs, SLEEP } from "./support/programs.ts";
import { follow, type Start, start } from "./support/reader.ts";
import { finalRecord, recordOf, spawnOwned } from "./support/records.ts";
import { streamedWays, waysToStart } from "./support/ways.ts";

const X = Buffer.from("x");
const CONT = { case: "name", value: "CONT" } as const;

/**
 * Invalid starts: a pattern for the field that the error must name, the invalid fields, and the capability that they
 * need.
 */
const BAD_STARTS: [field: RegExp, fault: Omit<Start, "terminal">, need?: Need][] = [
  [/command/, { command: "" }],
  [/command/, { command: "a\0b" }],
  [/args/, { args: ["-c", COUNT, "a\0b"] }],
  [/cwd/, { cwd: "relative" }],
  [/cwd/, { cwd: "." }],
  [/cwd/, { cwd: "~" }],
  [/cwd/, { cwd: "/a\0b" }],
  [/env/, { env: { "": "x" } }],
  [/env/, { env: { "1A": "x" } }],
  [/env/, { env: { "A=B": "x" } }],
  [/env/, { env: { "A-B": "x" } }],
  [/env/, { env: { "A\n": "x" } }],
  [/env/, { env: { "A\0": "x" } }],
  [/env/, { env: { É: "x" } }],
  [/env/, { env: { A: "x", "B C": "x", D: "x" } }],
  [/env/, { env: { A: "a\0b" } }],
  [/timeout_ms/, { timeoutMs: 0 }],
  [/after_exit/, { afterExit: 99 as AfterExit }],
  [/abandon/, { neverAbandon: true, abandonAfterMs: 1 }],
  [/abandon/, { neverAbandon: true, abandonAfterMs: 0 }],
  [/labels/, { labels: { "": "x" } }, "records"],
  [/script/, { scriptArgs: ["a"] }, "script"],
  [/command/, { commandBytes: X }, "bytes"],
  [/args/, { argsBytes: [X] }, "bytes"],
  [/cwd/, { cwdBytes: Buffer.from("/") }, "bytes"],
  [/command/, { command: "", commandBytes: Buffer.from("a\0b") }, "bytes"],
  [/args/, { args: [], argsBytes: [Buffer.from("a\0b")] }, "bytes"],
  [/cwd/, { cwd: "", cwdBytes: X }, "bytes"],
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
      const used = t.id();
      await t.process.exec({ command: "true", id: used });
      const starts: [ErrorCodeName, Start][] = [
        ["INVALID_ARGUMENT", { command: "" }],
        ["START_FAILED", { command: `${t.dir}/missing` }],
        ["INTERRUPTED", { command: "true", instanceId: "another" }],
        ["ALREADY_EXISTS", { command: "false", id: used }],
        ["UNSUPPORTED", { command: "true", requiredCapabilities: ["no-such-thing"] }],
      ];
      for (const { name, run } of waysToStart(t)) {
        for (const [code, fields] of starts) await wellFormed(t, `${name}, for ${code}`, run(fields), code);
      }
    },
  },
  {
    name: "errors/rpc-statuses-of-other-calls",
    rules: ["2.1"],
    needs: ["exec"],
    async run(t) {
      const { process } = t;
      const first = await start(t, t.sh(SLEEP));
      const { id, owner } = first;
      const barred = t.id();
      await process.cancel({ id: barred });
      await wellFormed(t, "a write with no open input", process.writeInput({ ...owner, data: X }), "INVALID_STATE");
      await wellFormed(t, "an Exec after its Cancel", process.exec({ command: "true", id: barred }), "ABORTED");
      await wellFormed(t, "a Stream after its Cancel", start(t, { command: "true", id: barred }), "ABORTED");
      await wellFormed(t, "another's Stream", follow(t, id, { ownerKey: "another" }), "ALREADY_ATTACHED");
      await wellFormed(t, "another's Ack", process.ack({ id, ownerKey: "another" }), "ALREADY_ATTACHED");
      for (const [method, call] of namingCalls(t, { id: t.id() })) {
        await wellFormed(t, `${method} of an unknown id`, call(), "NOT_FOUND");
      }
      const second = await follow(t, id, { ownerKey: owner.ownerKey });
      await wellFormed(t, "the end of a stream that its owner replaced", first.finish(), "ABORTED");
      await follow(t, id, { ownerKey: "another", takeover: true });
      await wellFormed(t, "the end of a stream that was taken over", second.finish(), "ALREADY_ATTACHED");
    },
  },
  {
    name: "errors/bad-starts",
    rules: ["2.2"],
    needs: ["protocol"],
    async run(t) {
      for (const [field, fault, need = "protocol"] of BAD_STARTS) {
        if (!t.has(need)) continue;
        for (const { name, run } of waysToStart(t)) {
          await refused(t, `${name} with ${inspect(fault)}`, run({ ...t.sh(COUNT), ...fault }), field);
        }
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "errors/keys-of-128-bytes",
    rules: ["2.2"],
    needs: ["exec"],
    async run(t) {
      // The bound counts bytes, and these are 64 characters.
      const longest = "é".repeat(64);
      const tooLong = `${longest}x`;
      for (const { name, run } of streamedWays(t)) {
        await run({ command: "true", ownerKey: longest });
        await refused(t, `${name} with a longer key`, run({ ...t.sh(COUNT), ownerKey: tooLong }), /owner_key/);
      }
      const { id } = await spawnOwned(t, t.sh(SLEEP));
      await refused(t, "a takeover with it", follow(t, id, { ownerKey: tooLong, takeover: true }), /owner_key/);
      await t.process.signal({ id, signal: CONT, requestId: longest });
      await refused(t, "a longer request id", t.process.signal({ id, requestId: tooLong }), /request_id/);
      t.equal("the count of runs", await runs(t), 0);
      t.like("the record", await recordOf(t, id), { status: Status.RUNNING, ownerEpoch: 1 });
    },
  },
  {
    name: "errors/unknown-enum-values",
    rules: ["2.2"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const exec = t.process.exec({ ...t.sh(COUNT), id: t.id(), onOverflow: 99 as Overflow });
      await refused(t, "Exec with on_overflow 99", exec, /on_overflow/);
      if (t.has("exec")) {
        await refused(t, "Stream with ack_mode 99", start(t, t.sh(COUNT), { ackMode: 99 as AckMode }), /ack_mode/);
        const { id } = await spawnOwned(t, t.sh(SLEEP));
        await refused(
          t,
          "Signal with scope 99",
          t.process.signal({ id, signal: CONT, scope: 99 as SignalScope }),
          /scope/,
        );
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "errors/bad-calls",
    rules: ["2.2"],
    needs: ["exec"],
    async run(t) {
      const { process } = t;
      const { id } = await spawnOwned(t, t.sh(SLEEP));
      const name = { case: "name", value: "SIGNOPE" } as const;
      await refused(t, "an unknown signal", process.signal({ id, signal: name }), /name|signal/);
      for (const value of [0, 65, 256 + 9, 2 ** 32 - 1]) {
        await refused(t, `signal ${value}`, process.signal({ id, signal: { case: "number", value } }), /number|signal/);
      }
      for (const bad of [`${t.id()}/b`, t.id().padEnd(129, "x")]) {
        await refused(t, `Cancel of the id ${inspect(bad)}`, process.cancel({ id: bad }), /id/);
      }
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
      for (const { name, run } of waysToStart(t)) {
        const [failed, lost] = [t.id(), t.id()];
        const missing = { command: `${t.dir}/missing`, id: failed };
        await t.rejects(`${name} that fails`, run(missing), { executionId: failed, started: "no" });
        await t.rejects(`${name} that fails, repeated`, run(missing), { executionId: failed, started: "no" });
        const stale = run({ command: "true", id: lost, instanceId: "another" });
        await t.rejects(`${name} under another instance`, stale, { executionId: lost, started: "unknown" });
        const taken = await t.rejects(`${name} under a used id`, run({ command: "true", id: failed }), {
          executionId: failed,
        });
        t.ok("an error about a used id says whether it started", taken.facts.started, taken.facts);
      }
    },
  },
  {
    name: "errors/name-the-execution",
    rules: ["2.3"],
    needs: ["exec"],
    async run(t) {
      const { process } = t;
      const barred = t.id();
      await process.cancel({ id: barred });
      for (const { name, run } of waysToStart(t)) {
        const late = run({ command: "true", id: barred });
        await t.rejects(`${name} after its Cancel`, late, { executionId: barred, started: "no" });
      }
      const reader = await start(t, t.sh(SLEEP));
      const { id, owner } = reader;
      const started = { executionId: id, started: "yes" } as const;
      await t.rejects("another's Ack", process.ack({ id, ownerKey: "another" }), started);
      await t.rejects("another's Stream", follow(t, id, { ownerKey: "another" }), started);
      await t.rejects("a write with no open input", process.writeInput({ ...owner, data: X }), started);
      await t.rejects("an Ack past the log", process.ack({ ...owner, cursor: 1n }), { executionId: id });
      await follow(t, id, { ownerKey: owner.ownerKey });
      await t.rejects("the end of a stream that was replaced", reader.finish(), started);
      const lost = { id: t.id(), instanceId: "another" };
      const unknown = { executionId: lost.id, started: "unknown" } as const;
      for (const [method, call] of namingCalls(t, lost)) {
        await t.rejects(`${method} under another instance`, call(), unknown);
      }
      await t.rejects("Cancel under another instance", process.cancel(lost), unknown);
    },
  },
  {
    name: "errors/started-stays-true",
    rules: ["2.3"],
    needs: ["exec"],
    async run(t) {
      const check = async (state: string, id: string): Promise<void> => {
        const started = { executionId: id, started: "yes" } as const;
        await t.rejects(`another's Ack ${state}`, t.process.ack({ id, ownerKey: "another" }), started);
        await t.rejects(`another's Stream ${state}`, follow(t, id, { ownerKey: "another" }), started);
      };
      const followed = await start(t, t.sh(`${SLEEP} &`));
      await followed.until("the exit", () => followed.exit);
      await check("after the exit, while a child holds the output", followed.id);
      await t.process.cancel({ id: followed.id });
      await check("after a Cancel", followed.id);
      for (const script of ["echo unread", "echo unread; exit 127", "echo unread; kill -KILL $$"]) {
        const { id } = await spawnOwned(t, t.sh(script));
        await finalRecord(t, id);
        await check(`after the end of "${script}"`, id);
      }
    },
  },
];

async function wellFormed(t: Context, what: string, call: Promise<unknown>, code: ErrorCodeName): Promise<void> {
  const error = await t.rejects(what, call, { code, rpcStatus: RPC_STATUS[code] });
  t.match(`${what}: the message`, error.message, /\S/);
  const details = await call.catch((thrown) => ConnectError.from(thrown).findDetails(ErrorDetailSchema).length);
  t.equal(`${what}: the count of ErrorDetails`, details, 1);
}
