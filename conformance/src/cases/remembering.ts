// Checks what a backend must remember for a caller that retries late: used ids, and endings that may not have reached
// their caller. Most cases first run enough other commands to evict every record that the backend is free to drop.
import { type SignalResponse, Status } from "@guestwire/protocol";
import { BackendError } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import type { Case, Context } from "../case.ts";
import { show } from "../run/assertions.ts";
import { sharesItsBackend } from "./support/connections.ts";
import { needSmallRecordLimit, overflowRecords } from "./support/crowding.ts";
import { lookUntil } from "./support/looking.ts";
import { COUNT, fourAtATime, GATE, KiB, meanwhile, openGate, range, runs } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, spawnDetached } from "./support/records.ts";
import { makeCounter } from "./support/tool.ts";
import { execute } from "./support/ways.ts";

export const remembering: Case[] = [
  {
    name: "remembering/chosen-id",
    rules: ["4.7"],
    needs: ["records"],
    async run(t) {
      const { idMemoryMs } = t.limits;
      if (idMemoryMs > 10_000) t.unsupported(`id_memory_ms is ${idMemoryMs}, and the suite waits 10 s at most`);
      const request = { ...t.sh(COUNT), id: t.id() };
      await t.process.exec(request);
      await t.process.release({ id: request.id });
      await t.sleep(1.5 * idMemoryMs);
      await t.rejects("the same start, long after", t.process.exec(request), "EXPIRED");
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "remembering/ids-outlast-their-records",
    rules: ["4.7"],
    needs: ["protocol"],
    exclusive: true,
    timeoutMs: 120_000,
    run: (t) => repeatLate(t, t.limits.idMemoryMs <= 2000 ? 1.5 * t.limits.idMemoryMs : 0),
  },
  {
    name: "remembering/chosen-ids-outlast-id-memory",
    rules: ["4.7"],
    needs: ["protocol"],
    exclusive: true,
    slow: true,
    timeoutMs: 900_000,
    async run(t) {
      const { idMemoryMs } = t.limits;
      if (idMemoryMs > 600_000) t.unsupported(`id_memory_ms is ${idMemoryMs}, and the suite waits 10 min at most`);
      await repeatLate(t, idMemoryMs + 5000);
    },
  },
  {
    name: "remembering/endings-that-never-arrived",
    rules: ["14.10"],
    needs: ["exec"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      if (!sharesItsBackend(t)) t.unsupported("a second connection may lead to another backend");
      needSmallRecordLimit(t);
      const relay = await t.relay();
      const { process } = t.connect({ target: relay.target });
      const exec = { ...t.sh(`${COUNT}; ${GATE}; echo out; exit 3`), id: t.id() };
      const silent = await start(t, t.sh("until [ -e go ]; do sleep 0.1; done; exit 4"), {}, process);
      process.exec(exec).catch(() => {});
      await lookUntil(t, "the first run of the Exec", () => runs(t), Boolean);
      relay.stall("down");
      await openGate(t);
      await t.run(": > go");
      await Promise.all([finalRecord(t, exec.id), finalRecord(t, silent.id)]);
      await overflowRecords(t);
      if (t.has("resume")) relay.cut();
      t.like("the repeated Exec", await t.process.exec(exec), { stdout: "out\n", record: { exit: code(3) } });
      const resumed = await follow(t, silent.id, { ownerKey: OWNER });
      t.like("the resumed stream's record", await resumed.finish(), { exit: code(4) });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "remembering/failures-that-never-arrived",
    rules: ["14.10"],
    needs: ["exec"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      if (!sharesItsBackend(t)) t.unsupported("a second connection may lead to another backend");
      needSmallRecordLimit(t);
      const relay = await t.relay();
      const missing = { command: `${t.dir}/missing`, abandonAfterMs: 120_000 };
      const senders: Record<string, (client: Context["process"], id: string) => Promise<unknown>> = {
        Exec: (client, id) => client.exec({ ...missing, id }),
        Spawn: (client, id) => client.spawn({ ...missing, id, ownerKey: OWNER }),
        Stream: (client, id) => start(t, { ...missing, id }, {}, client),
      };
      // Each start has its own connection, because a backend may take a later call on a connection as proof that the
      // failure arrived.
      const starts = Object.entries(senders).map(([name, send]) => {
        return { name, send, id: t.id(), connection: t.connect({ target: relay.target }) };
      });
      for (const { connection } of starts) await connection.system.info({});
      relay.stall("down");
      for (const { name, send, id, connection } of starts) {
        meanwhile(send(connection.process, id));
        const status = () => recordOf(t, id).then((record) => record.status, fromRpcError);
        await lookUntil(t, `the failure of the ${name}`, status, (seen) => seen === Status.FAILED);
      }
      await overflowRecords(t);
      if (t.has("resume")) relay.cut();
      for (const { name, send, id } of starts) {
        await t.rejects(`the repeated ${name}`, send(t.process, id), { code: "START_FAILED", errno: "ENOENT" });
      }
    },
  },
  {
    name: "remembering/until-confirmed",
    rules: ["14.10", "11.5"],
    needs: ["confirm"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      needSmallRecordLimit(t);
      const request = { ...t.sh("echo out"), id: t.id(), willConfirm: true };
      await t.process.exec(request);
      const streamed = await start(t, { ...t.sh("exit 3"), willConfirm: true });
      await streamed.finish();
      const failed = { command: `${t.dir}/missing`, id: t.id(), willConfirm: true };
      await t.rejects("a missing program", t.process.exec(failed), "START_FAILED");
      await overflowRecords(t);
      t.like("the Exec, repeated before Confirm", await t.process.exec(request), { stdout: "out\n" });
      t.like("the Stream's record, before Confirm", await recordOf(t, streamed.id), { exit: code(3) });
      await t.rejects("the failed start, repeated before Confirm", t.process.exec(failed), "START_FAILED");
      await t.process.confirm({ ids: [request.id, streamed.id, failed.id] });
      await overflowRecords(t);
      await t.rejects("the Exec, repeated after Confirm", t.process.exec(request), "EXPIRED");
    },
  },
  {
    name: "remembering/confirm-changes-nothing-else",
    rules: ["11.5"],
    needs: ["confirm"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`${GATE}; echo out`), willConfirm: true });
      await t.process.confirm({ ids: [reader.id, t.id()] });
      t.like("the active record", await recordOf(t, reader.id), { status: Status.RUNNING, attached: true });
      await openGate(t);
      await reader.finish();
      t.bytes("the output", reader.stdout, "out\n");
      await t.process.confirm({ ids: [reader.id, reader.id] });
      t.like("the finished record", await recordOf(t, reader.id), { status: Status.EXITED, exit: code(0) });
      const tooMany = t.process.confirm({ ids: Array(1025).fill(reader.id) });
      await t.rejects("a Confirm of 1,025 ids", tooMany, "INVALID_ARGUMENT");
    },
  },
  {
    name: "remembering/signal-among-many",
    rules: ["7.4"],
    needs: ["exec"],
    async run(t) {
      if (t.limits.idMemoryMs < 60_000) t.unsupported("id_memory_ms is shorter than the case may take");
      const reader = await start(t, t.sh(GATE));
      const resume = (requestId: string): Promise<SignalResponse> =>
        t.process.signal({ id: reader.id, signal: { case: "name", value: "CONT" }, requestId });
      await resume("first");
      await fourAtATime(range(1, 100), (number) => resume(`other-${number}`));
      await openGate(t);
      await reader.finish();
      // The program has exited, so `delivered: true` can only be the remembered answer.
      t.like("the first Signal, repeated after the exit", await resume("first"), { delivered: true });
    },
  },
  {
    name: "remembering/history-of-a-detached-execution",
    rules: ["8.11"],
    needs: ["detach"],
    async run(t) {
      const bytes = Math.min(t.limits.detachedRetainBytes, t.limits.retainBytes + 512 * KiB);
      const id = await spawnDetached(t, t.sh(`head -c ${bytes} /dev/zero`));
      const record = await finalRecord(t, id);
      t.like("the record", record, { outputBytes: BigInt(bytes), retainedFrom: 0n, truncated: false });
    },
  },
  {
    name: "remembering/long-arguments",
    rules: ["5.6"],
    needs: ["protocol"],
    async run(t) {
      const long = "é".repeat(Math.min(t.limits.maxArgBytes, 100_000) >> 1);
      const { record } = await t.process.exec({ command: "true", args: ["first", long], id: t.id() });
      const [first, second = ""] = record?.args ?? [];
      t.equal("the first argument", first, "first");
      t.ok("the record shows the beginning of the second", long.startsWith(second));
      t.equal("shortened", record?.shortened, second !== long);
    },
  },
];

/**
 * Makes starts with each kind of id, evicts their records, and checks that repeating them after `waitMs` runs nothing
 * again.
 */
async function repeatLate(t: Context, waitMs: number): Promise<void> {
  const { idMemoryMs } = needSmallRecordLimit(t);
  const chosen = { ...t.sh(COUNT), id: t.id() };
  const generated = { ...t.sh(COUNT), id: t.id(), generatedId: true };
  const failed = { command: `${t.dir}/late`, cwd: t.dir, id: t.id() };
  const began = performance.now();
  for (const request of [chosen, generated]) await execute(t, request);
  const unnamed = { ...t.sh(COUNT), id: (await execute(t, { ...t.sh(COUNT), id: "" })).record.id };
  await t.rejects("a missing program", execute(t, failed), "START_FAILED");
  await makeCounter(t, "late");

  // Overflow twice, to catch a backend whose table of used ids is as small as its table of records.
  for (const _ of range(1, 2)) await overflowRecords(t);
  if (waitMs > 0) await t.sleep(waitMs).then(() => overflowRecords(t));
  const withinIdMemory = performance.now() - began < idMemoryMs / 2 ? [generated, unnamed] : [];
  for (const request of [chosen, failed, ...withinIdMemory, { ...chosen, ...t.sh(COUNT, "another") }]) {
    // A backend that still has the record may answer from it.
    const error = await execute(t, request).then(() => undefined, fromRpcError);
    const code = error instanceof BackendError ? error.code : error;
    const allowed: unknown[] = [undefined, "EXPIRED", "ALREADY_EXISTS", "START_FAILED"];
    t.ok("a late repeat is answered from its record, or is EXPIRED", allowed.includes(code), error);
    t.equal(`the count of runs, after a late repeat of ${show(request)}`, await runs(t), 3);
  }
}
