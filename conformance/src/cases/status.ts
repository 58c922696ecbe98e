// Checks every call against an execution in every status, and against an unknown id and a released one.
import { type ErrorCodeName, Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { longGrace, SLEEP } from "./support/programs.ts";
import { follow, OWNER, type Start } from "./support/reader.ts";
import { finalRecord, isFinal, recordOf, recordWhen } from "./support/records.ts";

interface Situation {
  name: string;
  status: Status;
  /** The error that the start and its repeats get, if the program never started. */
  refusal?: ErrorCodeName;
  request(t: Context): Start;
  /** Brings the execution from its start to `status`. */
  reach?(t: Context, id: string): Promise<unknown>;
}

const SITUATIONS: Situation[] = [
  { name: "running", status: Status.RUNNING, request: (t) => t.sh(SLEEP) },
  {
    name: "cancelling",
    status: Status.CANCELLING,
    request: (t) => ({ ...t.sh(`trap "" TERM; echo; exec ${SLEEP}`), killGraceMs: longGrace(t) }),
    async reach(t, id) {
      await recordWhen(t, "the trap", id, ({ outputBytes }) => outputBytes);
      await t.process.cancel({ id, noWait: true });
    },
  },
  { name: "exited", status: Status.EXITED, request: (t) => t.sh("echo done"), reach: finalRecord },
  {
    name: "timed-out",
    status: Status.TIMED_OUT,
    request: (t) => ({ ...t.sh(SLEEP), timeoutMs: 1 }),
    reach: finalRecord,
  },
  {
    name: "cancelled",
    status: Status.CANCELLED,
    request: (t) => t.sh(SLEEP),
    reach: (t, id) => t.process.cancel({ id }),
  },
  { name: "failed", status: Status.FAILED, refusal: "START_FAILED", request: (t) => ({ command: `${t.dir}/missing` }) },
  { name: "cancelled-before-its-start", status: Status.CANCELLED, refusal: "ABORTED", request: (t) => t.sh(SLEEP) },
];

export const everyStatus: Case[] = [
  ...SITUATIONS.map(
    (situation): Case => ({
      name: `status/${situation.name}`,
      rules: ["11.1"],
      needs: ["protocol"],
      run: (t) => callEverything(t, situation),
    }),
  ),
  {
    name: "status/unknown-id",
    rules: ["4.7"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      await everyCallFails(t, id, "NOT_FOUND");
      if (t.has("records")) await t.rejects("Release", t.process.release({ id }), "NOT_FOUND");
    },
  },
  {
    name: "status/released",
    rules: ["4.7", "11.4"],
    needs: ["records"],
    async run(t) {
      const request = { ...t.sh("echo x >> count"), id: t.id() };
      const { id } = request;
      await t.process.exec(request);
      await t.process.release({ id });
      await t.process.release({ id });
      await everyCallFails(t, id, "EXPIRED");
      await t.rejects("the same start", t.process.exec(request), { code: "EXPIRED", rpcStatus: "not_found" });
      t.equal("the runs", await t.run("cat count"), "x\n");
    },
  },
];

async function callEverything(t: Context, { status, refusal, request, reach }: Situation): Promise<void> {
  const { process } = t;
  const id = t.id();
  const owner = { id, ownerKey: OWNER };
  const spawn = () => process.spawn({ ...request(t), ...owner, openStdin: true });
  if (refusal === "ABORTED") await process.cancel({ id });
  await (refusal ? t.rejects("the start", spawn(), refusal) : spawn());
  await reach?.(t, id);

  const final = isFinal(status);
  const record = await recordOf(t, id);
  const { exit } = record;
  t.like("Get", record, { status });
  t.equal("whether it has an exit", exit !== undefined, final && !refusal);
  t.equal("whether it has finished_at", record.finishedAt !== undefined, final);
  if (refusal) await t.rejects("the same start", spawn(), refusal);
  else t.like("the same start", (await spawn()).record, { status, pid: record.pid });

  const reader = await follow(t, id);
  t.like("Stream's first record", reader.record, { status });
  if (final) t.like("Stream's final record", await reader.finish(), { status, exit });
  if (refusal) t.like("the stream of a program that never started", reader, { cursor: 0n, exit: undefined });

  const write = process.writeInput({ ...owner, offset: 0n, data: Buffer.from("x") });
  if (record.input) t.like("WriteInput", (await write).input, final ? { closed: true } : { offset: 1n, closed: false });
  else await t.rejects("WriteInput", write, "INVALID_STATE");
  await process.ack({ ...owner, cursor: record.outputBytes });
  if (!refusal) t.like("the record after Ack", await recordOf(t, id), { acknowledged: record.outputBytes });
  if (t.has("terminal")) await t.rejects("Resize", process.resize({ ...owner, cols: 1, rows: 1 }), "INVALID_STATE");
  t.like("Signal", await process.signal({ id, signal: { case: "name", value: "CONT" } }), { delivered: !final });

  if (t.has("records")) {
    const read = await process.readOutput({ id, cursor: record.outputBytes, waitMs: final ? undefined : 1 });
    t.like("ReadOutput", read, { done: final, output: [], record: { status } });
    t.like("Wait", await process.wait({ id, waitMs: final ? undefined : 1 }), { record: { status } });
    if (!final) await t.rejects("Release", process.release({ id }), "INVALID_STATE");
  }
  const cancelled = await process.cancel({ id, killGraceMs: 0 });
  t.like("Cancel", cancelled.record, final ? { status, exit, cause: record.cause } : { status: Status.CANCELLED });
  if (!final) t.like("Stream's final record", await reader.finish(), { status: Status.CANCELLED });
  const { cause, exit: lastExit, finishedAt } = cancelled.record ?? record;
  const settled = {
    status: cancelled.record?.status,
    cause,
    exit: lastExit,
    finishedAt: final ? record.finishedAt : finishedAt,
  };
  t.like("Cancel again", (await process.cancel({ id })).record, settled);
  t.like("Get after all of these calls", await recordOf(t, id), settled);
  if (!t.has("records")) return;
  await process.release({ id });
  await t.rejects("Get after Release", process.get({ id }), "EXPIRED");
}

async function everyCallFails(t: Context, id: string, code: ErrorCodeName): Promise<void> {
  const { process } = t;
  const wanted = { code, executionId: id };
  await t.rejects("Get", process.get({ id }), wanted);
  await t.rejects("Stream", follow(t, id), wanted);
  await t.rejects("WriteInput", process.writeInput({ id, eof: true }), wanted);
  await t.rejects("Ack", process.ack({ id }), wanted);
  await t.rejects("Signal", process.signal({ id, signal: { case: "name", value: "CONT" } }), wanted);
  if (t.has("terminal")) await t.rejects("Resize", process.resize({ id, cols: 1, rows: 1 }), wanted);
  if (!t.has("records")) return;
  await t.rejects("ReadOutput", process.readOutput({ id }), wanted);
  await t.rejects("Wait", process.wait({ id }), wanted);
}
