// Checks the "outlive" capability: programs, output, input, deadlines and records all survive the death of the
// backend's serving process. Each case kills that process with `crash`, so each runs alone.
import { randomUUID } from "node:crypto";
import { AckMode, Status, StopCause } from "@guestwire/protocol";
import { BackendError } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import type { Case, Context } from "../case.ts";
import { crash, outliveCase, repeated, servingProcess, UNTIL_PROCESS_ENDS } from "./support/crash.ts";
import { expectContent, expectNames, filesOn } from "./support/files.ts";
import { COUNT, GATE, gone, IDLE, lineIn, MiB, meanwhile, openGate, range, runs, SLEEP } from "./support/programs.ts";
import { follow, OWNER, type Reader, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, signal, spawnOwned } from "./support/records.ts";
import { startServer } from "./support/server.ts";
import { dial } from "./support/tunnels.ts";
import { environment } from "./support/variables.ts";
import { writer } from "./support/writer.ts";

const MANUAL = { ackMode: AckMode.MANUAL };
const VARIABLE = "GUESTWIRE_CONFORMANCE_A";

export const outlive: Case[] = [
  outliveCase("replaced", ["20.1"], async (t) => {
    t.ok("it also declares resume and stats", t.has("resume") && t.has("stats"), t.info.capabilities);
    for (const name of ["KILL", "TERM"] as const) {
      const before = await servingProcess(t);
      const reader = await start(t, t.sh(`${GATE}; exit 4`));
      await crash(t, name);
      const after = await servingProcess(t);
      t.equal(`restarts after SIG${name}`, after.restarts, before.restarts + 1);
      t.ok("the new serving process lives", await t.alive(after.pid));
      await gone(t, "the old serving process", before.pid);
      await openGate(t);
      t.like(`an execution after SIG${name}`, await finalRecord(t, reader.id), { exit: code(4) });
    }
  }),
  outliveCase("instance-and-records", ["20.2", "1.3"], async (t) => {
    const request = { ...t.sh(`${COUNT}; echo out; echo err >&2; exit 4`), id: t.id() };
    const first = await t.process.exec({ ...request, willConfirm: t.has("confirm") });
    const barred = t.id();
    await t.process.cancel({ id: barred });
    await crash(t);
    t.like("Info", await t.system.info({}), { instanceId: t.info.instanceId, limits: t.info.limits });
    t.like("Get", await t.process.get({ id: request.id }), { record: first.record });
    t.like("the same Exec again", await t.process.exec(request), { stdout: "out\n", stderr: "err\n" });
    await t.rejects("a start that was cancelled", t.process.exec({ ...t.sh(COUNT), id: barred }), "ABORTED");
    t.equal("the count of runs", await runs(t), 1);
  }),
  outliveCase(
    "defaults-and-token",
    ["20.2"],
    async (t) => {
      t.defer(() => t.system.setDefaults({ unsetEnv: [VARIABLE] }));
      const { instanceId } = await t.system.restored({ defaults: { env: { [VARIABLE]: "kept" } } });
      const { defaults, capabilities, firstInstanceId } = await t.system.info({});
      await crash(t);
      t.like("Info", await t.system.info({}), { instanceId, defaults, capabilities, firstInstanceId });
      t.like("the environment", await environment(t, {}), { [VARIABLE]: "kept" });
      if (t.token === undefined) return;
      await t.rejects("a call with no token", t.connect({ token: null }).system.info({}), "UNAUTHENTICATED");
    },
    ["restored", "defaults"],
  ),
  outliveCase("output", ["20.3"], async (t) => {
    const program = writer(t, t.limits.windowBytes + 2 * MiB);
    const first = await start(t, { ...program.command, retainBytes: 0n }, MANUAL);
    await first.until("some output", () => first.cursor >= Math.min(t.limits.windowBytes, 100_000));
    await t.process.ack({ ...first.owner, cursor: first.cursor });
    await crash(t);
    const second = await resumed(t, first);
    const record = await second.finish((cursor) => t.process.ack({ ...first.owner, cursor }));
    t.like("the final record", record, { exit: code(0), truncated: false });
    t.bytes("the output", Buffer.concat([first.stdout, second.stdout]), program.output);
  }),
  outliveCase("input", ["20.3"], async (t) => {
    const owner = await spawnOwned(t, { ...t.sh(`${GATE}; exec cat`), openStdin: true });
    // More than a pipe holds, so the backend has accepted bytes that it could not hand over.
    const data = Buffer.from(range(1, 30_000).join("\n"));
    const piece = { ...owner, offset: 0n, data };
    t.like("the write", await t.process.writeInput(piece), { input: { offset: BigInt(data.length) } });
    await crash(t);
    t.like("the record", await recordOf(t, owner.id), { input: { offset: BigInt(data.length) } });
    const repeat = await t.process.writeInput({ ...piece, waitMs: 0 });
    t.like("the same write again", repeat, { input: { offset: BigInt(data.length) } });
    await t.process.writeInput({ ...owner, offset: BigInt(data.length), data: Buffer.from("end"), eof: true });
    await crash(t);
    await openGate(t);
    const reader = await follow(t, owner.id, { ownerKey: OWNER });
    await reader.finish();
    t.bytes("what cat copied", reader.stdout, `${data}end`);
  }),
  outliveCase("exit-in-between", ["20.4", "20.3"], async (t) => {
    const { pid } = await servingProcess(t);
    const ending = (line: string) =>
      start(t, t.sh(`${UNTIL_PROCESS_ENDS}; echo out; echo err >&2; ${line}`, String(pid)));
    const programs = [
      { first: await ending("exit 143"), exit: code(143) },
      { first: await ending("kill -TERM $$"), exit: signal(15) },
      { first: await ending("kill -40 $$"), exit: signal(40) },
    ];
    await crash(t);
    for (const { first, exit } of programs) {
      const second = await resumed(t, first);
      t.like("the final record", await second.finish(), { status: Status.EXITED, exit, pid: first.record.pid });
      t.like("the output", second, { stdout: "out\n", stderr: "err\n" });
    }
  }),
  outliveCase("owner", ["20.5"], async (t) => {
    const { id } = await spawnOwned(t, { ...t.sh("exec cat"), openStdin: true });
    const owner = { ownerKey: "second-owner", ownerEpoch: 2 };
    await follow(t, id, { ownerKey: owner.ownerKey, takeover: true });
    await crash(t);
    await t.rejects("the replaced owner", follow(t, id, { ownerKey: OWNER, ownerEpoch: 1 }), "ALREADY_ATTACHED");
    const reader = await follow(t, id, owner);
    await t.process.writeInput({ id, ...owner, data: Buffer.from("mine"), eof: true });
    t.like("the final record", await reader.finish(), { exit: code(0), ownerEpoch: 2 });
    t.bytes("the output", reader.stdout, "mine");
  }),
  outliveCase(
    "terminal",
    ["20.5"],
    async (t) => {
      const script = `read line; stty size; trap "echo hung up > ended; exit" HUP; echo "got $line"; ${IDLE}`;
      const first = await start(t, { ...t.sh(script), terminal: { cols: 80, rows: 24 } }, MANUAL);
      await t.process.resize({ ...first.owner, cols: 132, rows: 50 });
      await t.process.writeInput({ ...first.owner, data: Buffer.from("be") });
      await first.untilText("be");
      await crash(t);
      const second = await resumed(t, first);
      t.like("the record", second.record, { terminal: { cols: 132, rows: 50 } });
      await t.process.writeInput({ ...first.owner, data: Buffer.from("fore\n") });
      t.equal("the screen", await second.untilText("got before\r\n"), "fore\r\n50 132\r\ngot before\r\n");
      await t.process.writeInput({ ...first.owner, hangUp: true });
      t.equal("what the program was told", await lineIn(t, "ended"), "hung up");
    },
    ["terminal"],
  ),
  outliveCase("deadline", ["20.6"], async (t) => {
    const timeoutMs = t.patience(1500);
    const timed = await spawnOwned(t, { ...t.sh(SLEEP), timeoutMs });
    const abandoned = await start(t, { ...t.sh(SLEEP), abandonAfterMs: 100 });
    await crash(t);
    const record = await finalRecord(t, timed.id);
    t.like("the one with a deadline", record, { status: Status.TIMED_OUT, cause: StopCause.TIMEOUT });
    t.between("its wall_ms", record.usage?.wallMs ?? 0, timeoutMs * 0.9, Infinity);
    t.like("the one whose owner never returned", await finalRecord(t, abandoned.id), { cause: StopCause.ABANDONED });
  }),
  outliveCase("stop-under-way", ["20.6"], async (t) => {
    const reader = await start(t, t.sh(`trap "" TERM; ${SLEEP} & echo $!; wait`));
    const child = await reader.untilText("\n");
    await t.process.cancel({
      id: reader.id,
      killGraceMs: Math.min(t.patience(1500), t.limits.maxKillGraceMs),
      noWait: true,
    });
    await crash(t);
    const wanted = { status: Status.CANCELLED, cause: StopCause.CANCEL, exit: signal(9) };
    t.like("the final record", await finalRecord(t, reader.id), wanted);
    t.equal("its child lives", await t.alive(child), false);
  }),
  outliveCase("daemon", ["20.7"], async (t) => {
    const id = t.id();
    await t.process.exec({ ...t.sh(`(${GATE}; echo later; echo wrote > wrote; exec ${SLEEP}) & echo $! > pid`), id });
    const daemon = await lineIn(t, "pid");
    await crash(t);
    await openGate(t);
    await lineIn(t, "wrote");
    t.like("the record", await recordOf(t, id), { status: Status.EXITED, hasSurvivors: true });
    await recordWhen(t, "its output in the log", id, ({ outputBytes }) => outputBytes === 6n);
    await t.process.cancel({ id });
    t.equal("the daemon lives after Cancel", await t.alive(daemon), false);
  }),
  outliveCase("starts-in-the-middle", ["20.8"], async (t) => {
    const ran: string[] = [];
    let replaced = false;
    const keepStarting = async (): Promise<void> => {
      while (!replaced) {
        const id = t.id();
        const request = { ...t.sh('echo "$1" >> ran; echo "$1"', id), id, instanceId: t.info.instanceId };
        const answer = await repeated(t, () => t.process.exec(request)).catch(unlessNotStarted);
        if (!answer) continue;
        t.like("the result", answer, { stdout: `${id}\n`, record: { exit: code(0) } });
        ran.push(id);
      }
    };
    const starting = meanwhile(Promise.all(range(1, 4).map(keepStarting)));
    await crash(t)
      .then(() => crash(t))
      .finally(() => {
        replaced = true;
      });
    await starting;
    t.equal("the programs that ran", (await t.run("cat ran")).trim().split("\n").sort(), ran.sort());
  }),
  outliveCase("signal-once", ["20.9"], async (t) => {
    const script = `trap "echo one" USR1; trap "echo two; exit" USR2; echo ready; ${IDLE}`;
    const first = await start(t, t.sh(script), MANUAL);
    const send = (value: string) =>
      t.process.signal({ id: first.id, signal: { case: "name", value }, requestId: value });
    await first.untilText("ready\n");
    await send("USR1");
    await first.untilText("one\n");
    await crash(t);
    t.like("the repeat", await send("USR1"), { delivered: true });
    await send("USR2");
    const second = await resumed(t, first);
    await second.finish();
    t.bytes("the traps that ran afterwards", second.stdout, "two\n");
  }),
  outliveCase(
    "file-change-once",
    ["20.10"],
    async (t) => {
      const files = filesOn(t.own);
      const { instanceId } = t.info;
      const move = { id: randomUUID(), instanceId, path: `${t.dir}/pending`, destination: `${t.dir}/taken` };
      await t.run("printf first > pending");
      await files.move(move);
      const failed = { ...move, id: randomUUID(), destination: `${t.dir}/lost` };
      await t.rejects("a Move of a missing file", files.move(failed), "NOT_FOUND");
      await t.run("printf second > pending");
      await crash(t);
      await files.move(move);
      await t.rejects("the repeat of the Move that failed", files.move(failed), "NOT_FOUND");
      t.equal("the files after the repeat", await t.run("cat taken pending"), "firstsecond");
    },
    ["files"],
  ),
  outliveCase(
    "unfinished-upload",
    ["20.11"],
    async (t) => {
      const files = filesOn(t.own);
      const upload = { id: randomUUID(), instanceId: t.info.instanceId, path: `${t.dir}/file` };
      await t.run("printf old > file");
      await files.write({ ...upload, data: Buffer.from("new "), more: true });
      await crash(t);
      const last = files.write({ ...upload, data: Buffer.from("content"), offset: 4n });
      const finished = await last.then(
        () => true,
        () => false,
      );
      if (!finished) await t.rejects("the last piece", last, { code: "INTERRUPTED", field: "id" });
      await expectContent(t, "file", finished ? "new content" : "old");
      await expectNames(t, "file");
    },
    ["files"],
  ),
  outliveCase(
    "tunnel",
    ["20.11"],
    async (t) => {
      const port = await startServer(t, "exec cat");
      const tunnel = dial(t, { port });
      await tunnel.next();
      const next = meanwhile(tunnel.next());
      await crash(t);
      tunnel.send({ data: Buffer.from("x") });
      const outcome = await next.catch(() => undefined);
      if (outcome) t.like("a tunnel that did not break", outcome, { value: { data: "x", eof: false } });
      t.like("a new tunnel", (await dial(t, { port }).next()).value, { eof: false });
    },
    ["tunnel"],
  ),
];

/** Resumes the owner's stream from the cursor at which its last stream was cut. */
function resumed(t: Context, { id, cursor }: Reader): Promise<Reader> {
  return follow(t, id, { ...MANUAL, ownerKey: OWNER, ownerEpoch: 1, cursor, instanceId: t.info.instanceId });
}

function unlessNotStarted(thrown: unknown): undefined {
  const error = fromRpcError(thrown);
  if (error instanceof BackendError && error.code === "START_FAILED" && error.facts.started === "no") return undefined;
  throw thrown;
}
