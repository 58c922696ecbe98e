// Checks that a new serving process knows everything about its predecessor's executions. Replacing the process is slow,
// so each case sets up several subjects, kills the process once, and then checks them all.
import { AckMode, AfterExit, Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { crash, outliveCase, repeated } from "./support/crash.ts";
import { COUNT, gone, IDLE, KiB, lineIn, meanwhile, runs, SLEEP } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, signal, spawnDetached, spawnOwned } from "./support/records.ts";
import { execute } from "./support/ways.ts";

/** Sets something up, and returns the check to make once the serving process has been replaced. */
type Subject = (t: Context) => Promise<() => Promise<void>>;

/** Blocks a script until the serving process has been replaced. */
const UNTIL_REPLACED = "until [ -e replaced ]; do sleep 0.05; done";

const acrossOneCrash = (subjects: Subject[]) => async (t: Context) => {
  const checks = [];
  for (const subject of subjects) checks.push(await subject(t));
  await crash(t);
  await t.run(": > replaced");
  for (const check of checks) await check();
};

const usedIds: Subject = async (t) => {
  const request = { ...t.sh(COUNT), id: t.id(), env: { A: "first" }, stdin: Buffer.from("first") };
  await execute(t, request);
  const missing = { command: `${t.dir}/later`, id: t.id() };
  await t.rejects("a missing program", execute(t, missing), "START_FAILED");
  await t.run("echo true > later; chmod 755 later");
  const released = { ...t.sh(COUNT), id: t.id() };
  await execute(t, released);
  await t.process.release(released);
  return async () => {
    for (const other of [{ env: { A: "other" } }, { stdin: Buffer.from("other") }])
      await t.rejects(
        `an id with another ${Object.keys(other)}`,
        execute(t, { ...request, ...other }),
        "ALREADY_EXISTS",
      );
    await t.rejects("a start that failed", execute(t, missing), { code: "START_FAILED", errno: "ENOENT" });
    await t.rejects("a released id", execute(t, released), "EXPIRED");
    t.equal("the count of runs", await runs(t), 2);
  };
};

const listed: Subject = async (t) => {
  const labels = { case: t.id() };
  const ids = ["c", "a", "b"].map((letter) => t.id(`${letter}.${labels.case}`));
  for (const id of ids.slice(0, -1)) await execute(t, { command: "true", id, labels });
  return async () => {
    await execute(t, { command: "true", id: ids.at(-1), labels });
    const wanted = ids.map((id) => ({ id }));
    t.like("the records with a label, oldest first", (await t.process.list({ labels })).records, wanted);
  };
};

const waitingExec: Subject = async (t) => {
  const script = `echo one; echo two >&2; echo now > waiting; ${UNTIL_REPLACED}; echo three; echo four >&2; yes`;
  const request = { ...t.sh(script), id: t.id(), maxOutputBytes: BigInt(KiB) };
  const result = meanwhile(repeated(t, () => t.process.exec(request)));
  await lineIn(t, "waiting");
  return async () => {
    const { stdout, stderr, record } = await result;
    t.like("an Exec that passes its limit afterwards", record, { cause: StopCause.OUTPUT_LIMIT });
    t.match("its stdout", stdout, /^one\nthree\ny\n/);
    t.match("its stderr", stderr, /^two\n/);
    t.between("the length of both", stdout.length + stderr.length, 0, KiB);
  };
};

const halfAcknowledged: Subject = async (t) => {
  const script = `echo out; read x; echo err >&2; cat; ${UNTIL_REPLACED}; echo more`;
  const first = await start(t, { ...t.sh(script), openStdin: true }, { ackMode: AckMode.MANUAL });
  await first.untilText("out\n");
  await t.process.writeInput({ ...first.owner, offset: 0n, data: Buffer.from("\n"), eof: true });
  await first.until("both lines", () => first.cursor === 8n);
  await t.process.ack({ ...first.owner, cursor: 4n });
  return async () => {
    const { id } = first;
    t.like("the record", await recordOf(t, id), { acknowledged: 4n, attached: true, input: { ended: true } });
    await t.rejects("an Ack with no key", t.process.ack({ id, cursor: 8n }), "ALREADY_ATTACHED");
    const second = await follow(t, id, { ownerKey: OWNER, cursor: 4n });
    await second.finish();
    t.like("what was not acknowledged", second, { stdout: "more\n", stderr: "err\n", missing: 0n });
  };
};

const detached: Subject = async (t) => {
  const bytes = t.limits.windowBytes + 256 * KiB;
  const id = await spawnDetached(t, t.sh(`${UNTIL_REPLACED}; head -c ${bytes} /dev/zero`));
  return async () => {
    const wanted = { exit: code(0), attached: false, outputBytes: BigInt(bytes) };
    t.like("a detached program that prints more than a window", await finalRecord(t, id), wanted);
  };
};

const killingItsChildren: Subject = async (t) => {
  const script = `${SLEEP} & echo $! > child; ${UNTIL_REPLACED}`;
  const { id } = await spawnOwned(t, { ...t.sh(script), afterExit: AfterExit.KILL });
  const child = await lineIn(t, "child");
  return async () => {
    t.like("an execution under AFTER_EXIT_KILL", await finalRecord(t, id), { status: Status.EXITED, exit: code(0) });
    await gone(t, "its child", child);
  };
};

const ignoringTerm: Subject = async (t) => {
  const { id } = await spawnOwned(t, { ...t.sh(`trap "" TERM; echo ready; ${IDLE}`), killGraceMs: 0 });
  const { pid } = await recordWhen(t, "its trap", id, ({ outputBytes }) => outputBytes > 0n);
  return async () => {
    t.like("a program that runs on", await recordOf(t, id), { status: Status.RUNNING, pid });
    const record = { status: Status.CANCELLED, exit: signal(9) };
    t.like("its Cancel", await t.process.cancel({ id }), { record });
  };
};

export const outliveState: Case[] = [
  outliveCase("ids-and-results", ["20.2", "20.3"], acrossOneCrash([usedIds, listed, waitingExec]), ["records"]),
  outliveCase(
    "what-each-start-asked-for",
    ["20.3", "20.5", "20.7"],
    acrossOneCrash([halfAcknowledged, detached, killingItsChildren, ignoringTerm]),
    ["detach"],
  ),
];
