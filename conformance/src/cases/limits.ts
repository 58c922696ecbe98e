// Checks the limits on a single request. A request exactly at a declared limit must be accepted, and one just past it
// must be refused with the limit's name and value.
import { type LimitName, Status } from "@guestwire/protocol";
import { BackendError, type Need } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import type { Case, Context } from "../case.ts";
import { KiB, range, runs, SLEEP } from "./support/programs.ts";
import type { Start } from "./support/reader.ts";
import { code, recordOf, spawnOwned } from "./support/records.ts";
import { makeCounter } from "./support/tool.ts";
import { type ExecFields, execute, streamedWays, waysToStart } from "./support/ways.ts";

/**
 * Linux accepts this many bytes of arguments and variables in any guest, leaving room for the variables that the
 * backend adds.
 */
const ALWAYS_TAKEN_BYTES = 120 * KiB;
const MAX_UINT32 = 2 ** 32 - 1;

interface Maximum {
  limit: LimitName;
  needs?: Need;
  exclusive?: boolean;
  /** Which request has the field. Default: both. */
  only?: "Exec" | "Spawn";
  /** The request is large, so it is sent through only two of the four calls that start a program. */
  bulky?: boolean;
  /** Amounts far past the limit, which look small if a backend truncates them or reads them as signed. */
  far?: number[];
  /** The fields of a start that uses `amount` of the limit. */
  fields(amount: number, t: Context): Start | ExecFields;
}

const FAR_64 = [2 ** 32 + 1, 2 ** 63];

const MAXIMA: Maximum[] = [
  { limit: "maxArgs", bulky: true, fields: (n) => ({ args: Array(n).fill("") }) },
  { limit: "maxArgBytes", fields: (n) => ({ args: ["first", text(n)] }) },
  { limit: "maxArgsTotalBytes", bulky: true, fields: (n, t) => ({ args: pieces(n, t.limits.maxArgBytes).map(text) }) },
  { limit: "maxEnvVars", bulky: true, fields: (n) => ({ env: variables(Array(n).fill(8)) }) },
  { limit: "maxEnvVarBytes", fields: (n) => ({ env: variables([n]) }) },
  {
    limit: "maxEnvTotalBytes",
    bulky: true,
    fields: (n, t) => ({ env: variables(pieces(n, t.limits.maxEnvVarBytes)) }),
  },
  { limit: "maxLabels", needs: "records", fields: (n) => ({ labels: variables(Array(n).fill(8)) }) },
  { limit: "maxLabelBytes", needs: "records", fields: (n) => ({ labels: { [text(n)]: text(n) } }) },
  { limit: "maxExecOutputBytes", only: "Exec", far: FAR_64, fields: (n) => ({ maxOutputBytes: BigInt(n) }) },
  { limit: "maxTimeoutMs", far: [MAX_UINT32], fields: (n) => ({ timeoutMs: n }) },
  { limit: "maxKillGraceMs", far: [MAX_UINT32], fields: (n) => ({ killGraceMs: n }) },
  { limit: "maxRetainBytes", needs: "exec", only: "Spawn", far: FAR_64, fields: (n) => ({ retainBytes: BigInt(n) }) },
  // These two take much of a small guest's memory budget.
  {
    limit: "maxScriptBytes",
    needs: "script",
    exclusive: true,
    only: "Exec",
    fields: (n) => ({ script: Buffer.alloc(n) }),
  },
  {
    limit: "maxExecStdinBytes",
    exclusive: true,
    only: "Exec",
    fields: (n, t) => ({ ...t.sh(`[ $(wc -c) -eq ${n} ]`), stdin: Buffer.alloc(n) }),
  },
];

export const limits: Case[] = [
  ...MAXIMA.map(
    ({ limit, needs = "protocol", exclusive, only, bulky, far = [], fields }): Case => ({
      name: `limits/${spelling(limit).replaceAll("_", "-")}`,
      rules: ["14.1"],
      needs: [needs],
      exclusive,
      timeoutMs: 90_000,
      async run(t) {
        const most = t.limits[limit];
        const all = only === "Spawn" ? streamedWays(t) : waysToStart(t);
        const ways = all.slice(0, only === "Exec" ? 1 : bulky ? 2 : undefined);
        await makeCounter(t, "counter");
        for (const { name, run } of ways) {
          const allowed = { command: "true", ...fields(most, t) } as Start;
          // The largest starts are slow, so only Exec tries them. Every call tries the refusals, which is where the
          // calls differ.
          if (!bulky || name === "Exec") await accepted(t, `${name} at the limit`, run(allowed), allowed);
          for (const amount of [most + 1, ...far].filter((amount) => amount > most)) {
            if (amount > MAX_UINT32 && far.includes(MAX_UINT32)) continue;
            const request = { command: `${t.dir}/counter`, cwd: t.dir, ...fields(amount, t) } as Start;
            await past(t, `${name} with ${amount}`, run(request), limit);
          }
        }
        t.equal("the count of runs", await runs(t), 0);
      },
    }),
  ),
  {
    name: "limits/what-else-counts",
    rules: ["14.1"],
    needs: ["protocol"],
    async run(t) {
      const { maxArgBytes, maxLabelBytes } = t.limits;
      const long = text(maxArgBytes + 1);
      const starts: [string, ExecFields, LimitName, Need?][] = [
        ["a long command", { command: long }, "maxArgBytes"],
        ["a long name of a variable", { env: { ["V".repeat(t.limits.maxEnvVarBytes)]: "" } }, "maxEnvVarBytes"],
        ["a long script argument", { script: Buffer.from(":"), scriptArgs: [long] }, "maxArgBytes", "script"],
        ["a long argument in bytes", { argsBytes: [Buffer.from(long)] }, "maxArgBytes", "bytes"],
        ["a long key of a label", { labels: { [text(maxLabelBytes + 1)]: "" } }, "maxLabelBytes", "records"],
        ["a long value of a label", { labels: { key: text(maxLabelBytes + 1) } }, "maxLabelBytes", "records"],
      ];
      for (const [what, fields, limit, need = "protocol"] of starts) {
        if (t.has(need)) await past(t, what, execute(t, { command: "true", ...fields }), limit);
      }
    },
  },
  {
    name: "limits/max-wait-ms",
    rules: ["14.1", "2.2"],
    needs: ["exec"],
    async run(t) {
      const { process } = t;
      const owner = await spawnOwned(t, { command: "cat", openStdin: true });
      const write = (waitMs: number) =>
        process.writeInput({ ...owner, offset: 0n, data: Buffer.from("x"), eof: true, waitMs });
      const waitMs = t.limits.maxWaitMs;
      await past(t, "WriteInput", write(waitMs + 1), "maxWaitMs");
      t.like("the input after that", (await recordOf(t, owner.id)).input, { offset: 0n, ended: false });
      t.like("WriteInput at the limit", (await write(waitMs)).input, { offset: 1n, ended: true });
      if (!t.has("records")) return;
      for (const call of [process.wait, process.readOutput]) {
        await call({ id: owner.id, waitMs });
        await past(
          t,
          call === process.wait ? "Wait" : "ReadOutput",
          call({ id: owner.id, waitMs: waitMs + 1 }),
          "maxWaitMs",
        );
      }
    },
  },
  {
    name: "limits/grace-of-a-cancel",
    rules: ["14.1", "2.2"],
    needs: ["exec"],
    async run(t) {
      const killGraceMs = t.limits.maxKillGraceMs;
      const [{ id }, unused] = [await spawnOwned(t, t.sh(`exec ${SLEEP}`)), t.id()];
      await past(t, "Cancel", t.process.cancel({ id, killGraceMs: killGraceMs + 1 }), "maxKillGraceMs");
      await t.rejects("Cancel of an unknown id", t.process.cancel({ id: unused, killGraceMs: killGraceMs + 1 }));
      t.like("a start under that id", await execute(t, { command: "true", id: unused }), { record: { exit: code(0) } });
      t.like("the record after the refused Cancel", await recordOf(t, id), { status: Status.RUNNING });
      t.like("Cancel at the limit", (await t.process.cancel({ id, killGraceMs })).record, { status: Status.CANCELLED });
    },
  },
];

function past(t: Context, what: string, call: Promise<unknown>, limit: LimitName): Promise<unknown> {
  return t.rejects(what, call, { code: "INVALID_ARGUMENT", limit: spelling(limit), limitValue: t.limits[limit] });
}

/**
 * Checks that a start succeeds. E2BIG is excused for a large one, because Linux's own limit depends on the guest's
 * stack size.
 */
async function accepted(t: Context, what: string, call: Promise<unknown>, { args = [], env = {} }: Start) {
  const outcome = await call.catch(fromRpcError);
  if (!(outcome instanceof Error)) return t.like(what, outcome, { record: { status: Status.EXITED, exit: code(0) } });
  const sizes = [...args, ...Object.entries(env).map((variable) => variable.join("="))].map((s) =>
    Buffer.byteLength(s),
  );
  // Each string also takes a NUL and a pointer.
  const total = sizes.reduce((sum, size) => sum + size + 9, 0);
  const tooMuch = outcome instanceof BackendError && outcome.code === "START_FAILED" && outcome.facts.errno === "E2BIG";
  if (!(tooMuch && total > ALWAYS_TAKEN_BYTES)) throw outcome;
}

/** A limit's name in the schema's snake_case. */
function spelling(limit: LimitName): string {
  return limit.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** Text of this many bytes. It uses two-byte characters, to catch a backend that counts characters. */
function text(bytes: number): string {
  return "é".repeat(Math.floor(bytes / 2)) + "x".repeat(bytes % 2);
}

/** Sizes that are nearly equal, are `most` at most, and add up to `total`. */
function pieces(total: number, most: number): number[] {
  const count = Math.ceil(total / most);
  return range(0, count - 1).map((index) => Math.floor((total + index) / count));
}

/** Variables that have these sizes as NAME=value. */
function variables(sizes: number[]): Record<string, string> {
  return Object.fromEntries(sizes.map((size, index) => [`V${index}`, text(size - `V${index}=`.length)]));
}
