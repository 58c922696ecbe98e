// Checks the grace period between SIGTERM and SIGKILL: how long it lasts, what can shorten it, and what still works
// during it.
import { Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import {
  GATE,
  gone,
  IDLE,
  lineIn,
  longGrace,
  meanwhile,
  openGate,
  READY,
  range,
  repeats,
  SLEEP,
  withDeadline,
} from "./support/programs.ts";
import { type Reader, type Start, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, signal } from "./support/records.ts";

const CANCELLED = { status: Status.CANCELLED, cause: StopCause.CANCEL };
const CANCELLING = { status: Status.CANCELLING, cause: StopCause.CANCEL };
const STUBBORN = `trap "" TERM; echo ready; ${READY}; exec ${SLEEP}`;

export const graces: Case[] = [
  {
    name: "grace/default",
    rules: ["6.1"],
    needs: ["protocol"],
    async run(t) {
      const killGraceMs = defaultGrace(t);
      const { graceMs, ...result } = await withDeadline(t, async (timeoutMs) => {
        const began = performance.now();
        const call = t.exec({ ...t.sh(STUBBORN), timeoutMs });
        const result = await t.within("SIGKILL after the default grace", call, killGraceMs + 10_000);
        return { ...result, graceMs: performance.now() - began - timeoutMs };
      });
      t.like("the result", result, { status: "timed_out", exit: { signal: 9 } });
      t.between("the time from the deadline to the answer, in ms", graceMs, 0.9 * killGraceMs, Infinity);
    },
  },
  {
    name: "grace/zero-is-not-the-default",
    rules: ["6.1"],
    needs: ["protocol"],
    async run(t) {
      await killedWithNoGrace(t, (script) =>
        withDeadline(t, (timeoutMs) => t.exec({ ...t.sh(script), timeoutMs, killGraceMs: 0 })),
      );
    },
  },
  {
    name: "grace/zero-in-a-cancel",
    rules: ["6.1", "6.4"],
    needs: ["protocol"],
    async run(t) {
      await killedWithNoGrace(t, async (script) => {
        const { id } = await ready(t, { ...t.sh(script), killGraceMs: longGrace(t) });
        await t.within("Cancel with no grace", t.process.cancel({ id, killGraceMs: 0 }));
      });
    },
  },
  {
    name: "grace/longer-than-the-default",
    rules: ["6.1", "6.4", "6.5"],
    needs: ["protocol"],
    async run(t) {
      const waitMs = defaultGrace(t) + 300;
      if (longGrace(t) < 3 * waitMs) t.unsupported("max_kill_grace_ms is too near to the default grace");
      const byStart = await ready(t, { ...t.sh(STUBBORN), killGraceMs: longGrace(t) });
      const byCancel = await ready(t, { ...t.sh(STUBBORN), killGraceMs: 0 });
      await t.process.cancel({ id: byCancel.id, killGraceMs: longGrace(t), noWait: true });
      // A repeated Cancel must not shorten the grace.
      for (const _ of range(1, 2)) await t.process.cancel({ id: byStart.id, noWait: true });
      await t.sleep(waitMs);
      const stillThere = { ...CANCELLING, exit: undefined };
      t.like("the record in the grace that its start asked for", await recordOf(t, byStart.id), stillThere);
      t.like("the record in the grace that its Cancel asked for", await recordOf(t, byCancel.id), stillThere);
    },
  },
  {
    name: "grace/shortened-but-never-extended",
    rules: ["6.5", "6.4"],
    needs: ["protocol"],
    async run(t) {
      const { id } = await ready(t, { ...t.sh(STUBBORN), killGraceMs: longGrace(t) });
      const first = meanwhile(t.process.cancel({ id }));
      await recordWhen(t, "the beginning of the stop", id, ({ cause }) => cause);
      await t.process.cancel({ id, killGraceMs: 300, noWait: true });
      const last = t.process.cancel({ id, killGraceMs: longGrace(t) });
      const what = "the answers of two Cancels with a long grace, when one between them asked for 300 ms";
      for (const { record } of await t.within(what, Promise.all([first, last])))
        t.like("the record of each", record, { ...CANCELLED, exit: signal(9) });
    },
  },
  {
    name: "grace/outlasts-the-cancel-call",
    rules: ["6.1", "6.4", "6.6"],
    needs: ["protocol"],
    async run(t) {
      // The caller must leave during the grace. If a slow machine makes it too late, try again with a longer grace.
      for (const ms of [500, 2000, 6000]) {
        const killGraceMs = Math.min(t.patience(ms), longGrace(t));
        const { id, record } = await ready(t, { ...t.sh(STUBBORN), killGraceMs });
        const leave = new AbortController();
        const began = performance.now();
        meanwhile(t.process.cancel({ id }, { signal: leave.signal }));
        await recordWhen(t, "the beginning of the stop", id, ({ cause }) => cause);
        leave.abort();
        const leftInTime = !(await recordOf(t, id)).exit;
        await gone(t, "a program that ignores SIGTERM, after the caller of Cancel has left", record.pid ?? 0);
        t.between("the time from Cancel to its end, in ms", performance.now() - began, 0.9 * killGraceMs, Infinity);
        t.like("the record", await finalRecord(t, id), { ...CANCELLED, exit: signal(9) });
        if (leftInTime) return;
      }
    },
  },
  {
    name: "grace/lasts-while-a-child-lives",
    rules: ["6.1", "6.4"],
    needs: ["protocol"],
    async run(t) {
      const child = `trap "" TERM; echo ready; exec >/dev/null 2>&1; ${GATE}`;
      const { id } = await ready(t, { ...t.sh(`sh -c "$1" & exec ${SLEEP}`, child), killGraceMs: longGrace(t) });
      const cancels = range(1, 2).map(() => meanwhile(t.process.cancel({ id })));
      await recordWhen(t, "the program's exit", id, ({ exit }) => exit);
      const early = await Promise.race([...cancels, t.sleep(300)]);
      t.equal("the answer of Cancel while a child lives", early, undefined);
      t.like("the record meanwhile", await recordOf(t, id), { ...CANCELLING, finishedAt: undefined });
      await openGate(t);
      for (const { record } of await t.within("both answers once the child has ended", Promise.all(cancels)))
        t.like("the record of each", record, { ...CANCELLED, exit: signal(15) });
    },
  },
  {
    name: "grace/input-and-signals-still-arrive",
    rules: ["11.1", "6.5", "7.1"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh('trap "" TERM; echo ready; exec cat');
      const reader = await ready(t, { ...command, openStdin: true, killGraceMs: longGrace(t) });
      await t.process.cancel({ id: reader.id, noWait: true });
      await t.process.writeInput({ ...reader.owner, data: Buffer.from("in the grace\n") });
      await reader.untilText("in the grace\n");
      await t.process.signal({ id: reader.id, signal: { case: "name", value: "HUP" } });
      t.like("the final record", await t.within("the end", reader.finish()), { ...CANCELLED, exit: signal(1) });
    },
  },
  {
    name: "cancel/stands-against-later-causes",
    rules: ["6.5"],
    needs: ["protocol"],
    async run(t) {
      for (const timeoutMs of [500, 2000, 8000].map(t.patience)) {
        const deadline = meanwhile(t.sleep(timeoutMs + 200));
        const reader = await start(t, { ...t.sh(STUBBORN), timeoutMs, killGraceMs: longGrace(t), abandonAfterMs: 0 });
        await reader.until("the trap or the deadline", () => reader.cursor > 0n || reader.exit);
        const { record } = await t.process.cancel({ id: reader.id, noWait: true });
        if (record?.cause === StopCause.TIMEOUT) continue;
        reader.close();
        await deadline;
        const last = await t.process.cancel({ id: reader.id, killGraceMs: 0 });
        return t.like("the record after the owner has left and the deadline has passed", last.record, CANCELLED);
      }
      t.fail("the cause after a Cancel before the deadline", "CANCEL", "TIMEOUT, three times");
    },
  },
  {
    name: "timeout/stands-against-an-overflow",
    rules: ["6.3"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh(`trap "printf %2000s x; exit" TERM; ${READY}; ${IDLE}`);
      const request = { ...command, maxOutputBytes: 1000n, killGraceMs: longGrace(t) };
      const answer = await withDeadline(t, (timeoutMs) => t.process.exec({ ...request, id: t.id(), timeoutMs }));
      t.like("the record", answer.record, { status: Status.TIMED_OUT, cause: StopCause.TIMEOUT });
      t.between("the bytes kept", answer.stdout.length + answer.stderr.length, 0, 1000);
    },
  },
  {
    name: "cancel/after-the-exit-while-output-is-open",
    rules: ["6.4", "5.8"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, t.sh(`${SLEEP} & echo $! > child`));
      await reader.until("the exit", () => reader.exit);
      const { record } = await t.process.cancel({ id: reader.id });
      t.like("the record", record, { ...CANCELLED, exit: code(0), succeeded: false });
      t.ok("the child is gone when Cancel answers", !(await t.alive(await lineIn(t, "child"))));
    },
  },
  {
    name: "cancel/racing-the-exit",
    rules: ["6.4", "5.6"],
    needs: ["protocol"],
    async run(t) {
      for (const _ of repeats(t, 10)) {
        const reader = await start(t, { ...t.sh("read x; exit 3"), openStdin: true });
        const ending = t.process.writeInput({ ...reader.owner, eof: true });
        const [, { record }] = await Promise.all([ending, t.process.cancel({ id: reader.id })]);
        const exited = { status: Status.EXITED, cause: StopCause.UNSPECIFIED, exit: code(3) };
        const wanted = record?.status === Status.EXITED ? exited : { ...CANCELLED, exit: record?.exit };
        t.ok("Cancel's record has an exit", record?.exit, record);
        t.like("Cancel's record", record, wanted);
        t.like("the stream's final record", await reader.finish(), wanted);
      }
    },
  },
];

/** Starts a program, and waits until it prints "ready". */
async function ready(t: Context, fields: Start): Promise<Reader> {
  const reader = await start(t, fields);
  await reader.untilText("ready\n");
  return reader;
}

function defaultGrace(t: Context): number {
  const { killGraceMs } = t.limits;
  if (killGraceMs > 10_000) t.unsupported(`kill_grace_ms is ${killGraceMs}, which is too long to wait for`);
  return killGraceMs;
}

/**
 * Checks that a grace of 0 means an immediate SIGKILL. `stop` must run the script and stop it with that grace. The
 * script creates a file if it outlives SIGTERM by half the default grace. A busy backend may really be that late, so
 * one success in three attempts passes.
 */
async function killedWithNoGrace(t: Context, stop: (script: string) => Promise<unknown>): Promise<void> {
  const halfMs = Math.min(t.limits.killGraceMs / 2, 2000);
  if (halfMs < 500) t.unsupported("the default grace is too short to be told from none");
  for (const attempt of range(1, 3)) {
    const file = `outlived-${attempt}`;
    await stop(`trap 'trap "" TERM; sleep ${halfMs / 1000}; : > ${file}; exit' TERM; echo ready; ${READY}; ${IDLE}`);
    if (!(await t.run(`ls ${file} 2>/dev/null || :`))) return;
  }
  t.fail("a stop with a grace of 0", "SIGKILL at once", `a program that lived on for ${halfMs} ms, three times`);
}
