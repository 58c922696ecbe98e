// Checks timeouts: the backend stops a program at its deadline whatever the program and its callers are doing, and
// never earlier. A call's own deadline is a separate matter, and must not stop the program.
import { AckMode, Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { lookUntil } from "./support/looking.ts";
import { GATE, gone, lineIn, MiB, meanwhile, openGate, READY, SLEEP, withDeadline } from "./support/programs.ts";
import { follow, OWNER, start, starting } from "./support/reader.ts";
import { code, finalRecord, isFinal, recordOf, signal, spawnOwned } from "./support/records.ts";

const TIMED_OUT = { status: Status.TIMED_OUT, cause: StopCause.TIMEOUT };
const EXITED = { status: Status.EXITED, cause: StopCause.UNSPECIFIED };

export const deadlines: Case[] = [
  {
    name: "timeout/with-input-unread",
    rules: ["6.3"],
    needs: ["protocol"],
    async run(t) {
      const stdin = Buffer.alloc(Math.min(t.limits.maxExecStdinBytes, MiB));
      const call = t.process.exec({ ...t.sh(`exec ${SLEEP}`), id: t.id(), stdin, timeoutMs: 100 });
      const { record } = await t.within("the answer to an Exec of 100 ms whose program reads no input", call);
      t.like("the record", record, TIMED_OUT);
    },
  },
  {
    name: "timeout/after-output-was-closed",
    rules: ["6.3"],
    needs: ["timeout"],
    async run(t) {
      const command = t.sh(`exec <&- >&- 2>&-; ${READY}; exec ${SLEEP}`);
      const call = withDeadline(t, (timeoutMs) => t.exec({ ...command, timeoutMs }));
      const result = await t.within("the answer for a program that has closed its output", call, 20_000);
      t.like("the result", result, { status: "timed_out", exit: { signal: 15 } });
    },
  },
  {
    name: "timeout/of-a-busy-program",
    rules: ["6.3"],
    needs: ["timeout"],
    async run(t) {
      const command = t.sh("while :; do echo; echo >&2; sleep 0.02; done");
      const call = t.exec({ ...command, timeoutMs: t.patience(300) });
      t.like("the result", await t.within("the answer for a program that keeps printing", call), {
        status: "timed_out",
      });
    },
  },
  {
    name: "timeout/with-no-reader",
    rules: ["6.3", "8.17"],
    needs: ["protocol"],
    async run(t) {
      const flood = { ...t.sh("exec cat /dev/zero"), timeoutMs: t.patience(300) };
      const { id } = await spawnOwned(t, flood);
      const unacknowledged = await start(t, flood, { ackMode: AckMode.MANUAL });
      t.like("the record of a Spawn that nobody reads", await finalRecord(t, id), { ...TIMED_OUT, exit: signal(15) });
      const record = await t.within("the end of a stream that acknowledges nothing", unacknowledged.finish());
      t.like("its final record", record, { ...TIMED_OUT, exit: signal(15), truncated: false });
    },
  },
  {
    name: "timeout/is-not-renewed-by-calls",
    rules: ["6.3"],
    needs: ["protocol"],
    async run(t) {
      const owner = { id: t.id(), ownerKey: OWNER };
      const request = {
        ...t.sh("exec cat"),
        ...owner,
        openStdin: true,
        timeoutMs: t.patience(600),
        neverAbandon: true,
      };
      const keepCalling = async () => {
        await t.process.spawn(request);
        await follow(t, owner.id, { ownerKey: OWNER });
        await t.process.writeInput({ ...owner, data: Buffer.from("x") });
        return recordOf(t, owner.id);
      };
      const what = "the deadline, while the owner repeats the start, redials and writes";
      t.like("the record", await lookUntil(t, what, keepCalling, ({ status }) => isFinal(status)), TIMED_OUT);
    },
  },
  {
    name: "timeout/after-its-caller-has-left",
    rules: ["6.3", "6.6"],
    needs: ["protocol"],
    async run(t) {
      await withDeadline(t, async (timeoutMs) => {
        const request = {
          ...t.sh(`echo $$ > pid; ${READY}; exec ${SLEEP}`),
          id: t.id(),
          timeoutMs,
          neverAbandon: true,
        };
        await Promise.allSettled([t.process.exec(request, { timeoutMs: Math.ceil(timeoutMs / 2) })]);
      });
      const pid = await lineIn(t, "pid");
      await gone(t, "the program at its deadline, though no call waits for it", pid);
    },
  },
  {
    name: "timeout/spares-what-ended-in-time",
    rules: ["6.3", "5.7"],
    needs: ["protocol"],
    async run(t) {
      // One child holds the output open, so a backend is still reading it when the deadline passes.
      const command = t.sh(`${SLEEP} & echo $! > holder; ${SLEEP} >/dev/null 2>&1 & echo $! > daemon; exit 3`);
      for (const timeoutMs of [600, 2400, 9600].map(t.patience)) {
        const request = { ...command, id: t.id(), timeoutMs, killGraceMs: 0 };
        const deadline = meanwhile(t.sleep(timeoutMs + t.patience(200)));
        if ((await t.process.exec(request)).record?.status === Status.TIMED_OUT) continue;
        await deadline;
        for (const name of ["holder", "daemon"])
          t.ok(`the child "${name}" lives on past the deadline`, await t.alive(await lineIn(t, name)));
        return t.like("the same Exec again", await t.process.exec(request), { record: { ...EXITED, exit: code(3) } });
      }
      t.fail("a program that exits at once", "the status EXITED", "TIMED_OUT, three times");
    },
  },
  {
    name: "timeout/longest",
    rules: ["6.3"],
    needs: ["protocol"],
    async run(t) {
      // Besides the maximum, these values overflow to almost zero as 16-bit milliseconds, 32-bit nanoseconds and 32-bit
      // microseconds.
      const timeouts = [t.limits.maxTimeoutMs, 2 ** 16 + 1, 8 * 4295, 4_294_968];
      const run = async (timeoutMs: number): Promise<void> => {
        const { record } = await t.process.exec({ ...t.sh("exec sleep 0.1"), id: t.id(), timeoutMs });
        t.like(`the record with a timeout of ${timeoutMs} ms`, record, { ...EXITED, exit: code(0) });
      };
      for (const timeoutMs of timeouts) if (timeoutMs <= t.limits.maxTimeoutMs) await run(timeoutMs);
    },
  },
  {
    name: "timeout/none-for-a-stream",
    rules: ["6.3"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh("exec sleep 0.2"), timeoutMs: 1, noTimeout: true });
      t.like("the final record under no_timeout", await reader.finish(), { ...EXITED, exit: code(0) });
    },
  },
  {
    name: "timeout/is-not-a-streams-deadline",
    rules: ["6.6"],
    needs: ["protocol"],
    async run(t) {
      const owner = { id: t.id(), ownerKey: OWNER };
      const request = { ...t.sh(`${GATE}; echo done`), ...owner, neverAbandon: true };
      const read = async (): Promise<void> => {
        for await (const _ of t.process.stream(starting(t, request), { timeoutMs: 300 }));
      };
      await t.rejects("a Stream with a short deadline", read());
      await t.sleep(100);
      const again = await start(t, request);
      t.like("the record after that deadline", again.record, { cause: StopCause.UNSPECIFIED, exit: undefined });
      await openGate(t);
      t.like("the final record", await again.finish(), { ...EXITED, exit: code(0) });
    },
  },
  {
    name: "timeout/default",
    rules: ["6.3"],
    needs: ["protocol"],
    slow: true,
    timeoutMs: 660_000,
    run: defaultDeadline,
  },
];

async function defaultDeadline(t: Context): Promise<void> {
  const { execTimeoutMs } = t.limits;
  if (execTimeoutMs > 120_000) t.unsupported(`exec_timeout_ms is ${execTimeoutMs}, which is too long to wait for`);
  const outlasting = t.sh(`exec sleep ${Math.ceil(execTimeoutMs / 1000) + 1}`);
  const unlimited = meanwhile(t.process.exec({ ...outlasting, id: t.id(), noTimeout: true }));
  const stream = t.has("exec") ? meanwhile((await start(t, outlasting)).finish()) : undefined;
  const began = performance.now();
  const call = t.process.exec({ ...t.sh(`exec ${SLEEP}`), id: t.id() });
  t.like(
    "an Exec with no timeout_ms",
    await t.within("the answer to an Exec with no timeout_ms", call, execTimeoutMs + 10_000),
    {
      record: TIMED_OUT,
    },
  );
  t.between("the time that it took", performance.now() - began, 0.95 * execTimeoutMs, Infinity);
  t.like("an Exec with no_timeout", await unlimited, { record: EXITED });
  if (stream) t.like("a Stream with no timeout_ms", await stream, EXITED);
}
