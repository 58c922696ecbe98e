import { ConnectError } from "@connectrpc/connect";
import { ErrorCode, ErrorDetailSchema, type LimitName, Status } from "@guestwire/protocol";
import type { Need } from "../backend/backend.ts";
import type { Case, Context } from "../case.ts";
import { COUNT, fourAtATime, range, runs, SLEEP } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, spawnOwned } from "./support/records.ts";

interface Maximum {
  limit: LimitName;
  needs?: Need;
  exclusive?: boolean;
  /** Makes a call that uses `amount` of the limit, and fails the case if it is accepted and then goes wrong. */
  use(t: Context, amount: number): Promise<unknown>;
}

const MAXIMA: Maximum[] = [
  { limit: "maxArgs", use: (t, n) => execOrTooBig(t, { args: Array(n).fill("") }) },
  { limit: "maxArgBytes", use: (t, n) => exec(t, { args: [text(n)] }) },
  { limit: "maxArgsTotalBytes", use: (t, n) => execOrTooBig(t, { args: pieces(n, t.limits.maxArgBytes).map(text) }) },
  { limit: "maxEnvVars", use: (t, n) => execOrTooBig(t, { env: variables(Array(n).fill(8)) }) },
  { limit: "maxEnvVarBytes", use: (t, n) => exec(t, { env: variables([n]) }) },
  { limit: "maxEnvTotalBytes", use: (t, n) => execOrTooBig(t, { env: variables(pieces(n, t.limits.maxEnvVarBytes)) }) },
  { limit: "maxLabels", needs: "records", use: (t, n) => exec(t, { labels: variables(Array(n).fill(8)) }) },
  { limit: "maxLabelBytes", needs: "records", use: (t, n) => exec(t, { labels: { [text(n)]: text(n) } }) },
  { limit: "maxExecOutputBytes", use: (t, n) => exec(t, { maxOutputBytes: BigInt(n) }) },
  { limit: "maxTimeoutMs", use: (t, n) => exec(t, { timeoutMs: n }) },
  { limit: "maxKillGraceMs", use: (t, n) => exec(t, { killGraceMs: n }) },
  {
    limit: "maxRetainBytes",
    use: async (t, n) => (await start(t, { command: "true", retainBytes: BigInt(n) })).finish(),
  },
  {
    limit: "maxWaitMs",
    needs: "records",
    use: async (t, n) => t.process.wait({ id: (await spawnOwned(t, { command: "true" })).id, waitMs: n }),
  },
  // These two take much of a small guest's memory budget.
  { limit: "maxScriptBytes", needs: "script", exclusive: true, use: (t, n) => exec(t, { script: Buffer.alloc(n) }) },
  {
    limit: "maxExecStdinBytes",
    exclusive: true,
    use: (t, n) => exec(t, { ...t.sh(`[ $(wc -c) -eq ${n} ]`), stdin: Buffer.alloc(n) }),
  },
];

export const limits: Case[] = [
  ...MAXIMA.map(({ limit, needs = "protocol", exclusive, use }): Case => {
    const name = limit.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    return {
      name: `limits/${name.replaceAll("_", "-")}`,
      rules: ["14.1"],
      needs: [needs],
      exclusive,
      timeoutMs: 90_000,
      async run(t) {
        const limitValue = t.limits[limit];
        await use(t, limitValue);
        await t.rejects("one past the limit", use(t, limitValue + 1), {
          code: "INVALID_ARGUMENT",
          limit: name,
          limitValue,
        });
      },
    };
  }),
  {
    name: "limits/max-running",
    rules: ["14.2", "4.4"],
    needs: ["records"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      const { maxRunning } = t.limits;
      if (maxRunning > 256) t.unsupported(`max_running is ${maxRunning}, and the suite fills 256 at most`);
      const statuses = [Status.STARTING, Status.RUNNING, Status.CANCELLING];
      const { records } = await t.process.list({ statuses, pageSize: 1000 });
      const ids: string[] = [];
      t.defer(() => fourAtATime(ids, (id) => t.process.cancel({ id })));
      await fourAtATime(range(records.length + 1, maxRunning), async () => {
        ids.push((await spawnOwned(t, t.sh(`exec ${SLEEP}`))).id);
      });
      const request = { ...t.sh(COUNT), id: t.id() };
      const full = { code: "QUOTA_EXCEEDED", rpcStatus: "resource_exhausted", started: "no" } as const;
      await t.rejects("one more", t.process.exec(request), { ...full, limit: "max_running", limitValue: maxRunning });
      await t.process.cancel({ id: ids[0] });
      await t.process.exec(request);
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "limits/max-finished",
    rules: ["14.3", "4.7"],
    needs: ["protocol"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      const { maxFinished } = t.limits;
      if (maxFinished > 1024) t.unsupported(`max_finished is ${maxFinished}, and the suite fills 1,024 at most`);
      const unread = await spawnOwned(t, { ...t.sh("echo unread"), neverAbandon: true });
      await finalRecord(t, unread.id);
      const [parent, oldest] = [t.id(), { ...t.sh(COUNT), id: t.id() }];
      await t.process.exec({ ...t.sh(`${SLEEP} >/dev/null 2>&1 &`), id: parent });
      await t.process.exec(oldest);
      await fourAtATime(range(1, maxFinished + 4), () => exec(t, {}));
      await t.rejects("the oldest delivered Exec, repeated", t.process.exec(oldest), "EXPIRED");
      t.equal("the count of runs", await runs(t), 1);
      t.like("the record with a survivor", await t.process.get({ id: parent }), { record: { hasSurvivors: true } });
      const reader = await follow(t, unread.id, { ownerKey: OWNER });
      await reader.finish();
      t.bytes("the output that was not yet delivered", reader.stdout, "unread\n");
    },
  },
  {
    name: "limits/max-message-bytes",
    rules: ["14.4"],
    needs: ["protocol"],
    exclusive: true,
    timeoutMs: 90_000,
    async run(t) {
      const { process } = t.connect({ wire: { encoding: "binary" } });
      const call = process.exec({ ...t.sh(COUNT), stdin: Buffer.alloc(t.limits.maxMessageBytes) });
      await t.rejects("a message past the limit", call, { rpcStatus: "resource_exhausted" });
      t.equal("the count of runs", await runs(t), 0);
    },
  },
];

async function exec(
  t: Context,
  fields: Exclude<Parameters<Context["process"]["exec"]>[0], { $typeName: string }>,
): Promise<void> {
  const { record } = await t.process.exec({ command: "true", id: t.id(), ...fields });
  t.like("the record", record, { status: Status.EXITED, exit: code(0) });
}

/** Linux has a limit of its own on arguments and variables together, which depends on the guest's stack limit. */
async function execOrTooBig(t: Context, fields: Parameters<typeof exec>[1]): Promise<void> {
  await exec(t, fields).catch((error) => {
    const [detail] = error instanceof ConnectError ? error.findDetails(ErrorDetailSchema) : [];
    if (detail?.code !== ErrorCode.START_FAILED || detail.errno !== "E2BIG") throw error;
  });
}

/** Of two-byte characters, since limits count bytes. */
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
