// Checks that nothing postpones the SIGKILL at the end of a grace period. Each case keeps doing something that might
// restart the timer until the program is gone, so a backend that restarts it never finishes.
import { Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { lookUntil } from "./support/looking.ts";
import { IDLE, lineIn, longGrace, needProgram, READY, SLEEP, withDeadline } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { isFinal, recordOf, recordWhen, signal } from "./support/records.ts";

/** Prints until it is killed. */
const CHATTY = `trap "" TERM PIPE; ${READY}; while :; do echo ready; echo ready >&2; sleep 0.02; done`;
const KILLED = { exit: signal(9) };

export const graceEnds: Case[] = [
  {
    name: "grace/not-renewed-by-cancels",
    rules: ["6.5"],
    needs: ["protocol"],
    async run(t) {
      const cancelling = (shorterByMs: number) => {
        let killGraceMs = shortGrace(t);
        return (id: string) => {
          killGraceMs = Math.max(0, killGraceMs - shorterByMs);
          return t.process.cancel({ id, killGraceMs, noWait: true });
        };
      };
      await Promise.all([
        killedInSpiteOf(t, "Cancels with the same grace", StopCause.CANCEL, cancelling(0)),
        killedInSpiteOf(t, "Cancels that each ask for 1 ms less than the last", StopCause.CANCEL, cancelling(1)),
      ]);
    },
  },
  {
    name: "grace/not-renewed-by-the-owner",
    rules: ["6.5", "10.8"],
    needs: ["protocol"],
    run: (t) =>
      killedInSpiteOf(t, "an owner that comes back and leaves again", StopCause.ABANDONED, async (id) =>
        (await follow(t, id, { ownerKey: OWNER })).close(),
      ),
  },
  {
    name: "grace/not-renewed-by-output",
    rules: ["6.1", "6.3", "8.13"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(CHATTY), killGraceMs: shortGrace(t) };
      const timingOut = withDeadline(t, (timeoutMs) => t.process.exec({ ...request, id: t.id(), timeoutMs }));
      const timedOut = await t.within("SIGKILL for a program that prints on after its deadline", timingOut, 20_000);
      t.like("the record after the deadline", timedOut.record, { ...KILLED, cause: StopCause.TIMEOUT });
      const overflowing = t.process.exec({ ...request, id: t.id(), maxOutputBytes: 10n });
      const overflowed = await t.within("SIGKILL for a program that prints on past its limit", overflowing);
      t.like("the record after the overflow", overflowed.record, { ...KILLED, cause: StopCause.OUTPUT_LIMIT });
    },
  },
  {
    name: "grace/ends-for-newcomers-too",
    rules: ["6.1", "6.5"],
    needs: ["protocol"],
    async run(t) {
      await needProgram(t, "setsid");
      const newcomer = `echo $$ > $1; exec ${SLEEP}`;
      const forks = 'trap "" TERM; sh -c "$1" sh member & setsid sh -c "$1" sh apart &';
      const command = t.sh(`exec >/dev/null 2>&1; trap '${forks}' TERM; echo yes > ready; ${IDLE}`, newcomer);
      const { id } = await start(t, { ...command, killGraceMs: longGrace(t) });
      await lineIn(t, "ready");
      await t.process.cancel({ id, noWait: true });
      const pids = { "in the group": await lineIn(t, "member"), "in a new session": await lineIn(t, "apart") };
      const { record } = await t.process.cancel({ id, killGraceMs: 0 });
      for (const [where, pid] of Object.entries(pids))
        t.ok(`a process that was forked in the grace, ${where}, is gone`, !(await t.alive(pid)), pid);
      t.like("the record", record, { ...KILLED, status: Status.CANCELLED, survivors: [] });
    },
  },
];

/** Short enough to wait out, and far longer than the pause between two calls. */
function shortGrace(t: Context): number {
  return Math.min(t.patience(700), longGrace(t));
}

/** Cancels or abandons a program that ignores SIGTERM, and repeats `meddle` until the program's status is final. */
async function killedInSpiteOf(
  t: Context,
  what: string,
  cause: StopCause.CANCEL | StopCause.ABANDONED,
  meddle: (id: string) => Promise<unknown>,
): Promise<void> {
  const command = t.sh(`trap "" TERM; echo ready; exec ${SLEEP}`);
  const reader = await start(t, { ...command, killGraceMs: shortGrace(t), abandonAfterMs: 0 });
  const { id } = reader;
  await reader.untilText("ready\n");
  if (cause === StopCause.CANCEL) await t.process.cancel({ id, noWait: true });
  else reader.close();
  await recordWhen(t, "the beginning of the stop", id, (record) => record.cause);
  const look = async () => {
    await meddle(id);
    await t.sleep(shortGrace(t) / 10);
    return recordOf(t, id);
  };
  const record = await lookUntil(t, `SIGKILL, in spite of ${what}`, look, ({ status }) => isFinal(status));
  t.like(`the record after ${what}`, record, { ...KILLED, status: Status.CANCELLED, cause });
}
