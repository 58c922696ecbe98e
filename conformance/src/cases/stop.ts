// Checks the basics of stopping a program by a timeout or by Cancel: the whole tree gets SIGTERM and then SIGKILL,
// output is kept, and the status says why it stopped.
import { Status, StopCause, TreeTracking } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import {
  COUNT,
  GATE,
  IDLE,
  lineIn,
  longGrace,
  meanwhile,
  needProgram,
  openGate,
  READY,
  runs,
  SLEEP,
  suspended,
  withDeadline,
} from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { code, recordWhen, signal, spawnOwned } from "./support/records.ts";

const STUBBORN = `trap "" TERM; echo partial; ${READY}; exec ${SLEEP}`;

export const stops: Case[] = [
  {
    name: "timeout/stops-the-program",
    rules: ["6.1", "6.3"],
    needs: ["timeout"],
    async run(t) {
      const began = performance.now();
      const result = await t.exec({ ...t.sh(`exec ${SLEEP}`), timeoutMs: 300 });
      t.between("the time taken", performance.now() - began, 280, Infinity);
      t.like("the result", result, { status: "timed_out", exit: { signal: 15 } });
      if (result.record) t.like("the record", result.record, { cause: StopCause.TIMEOUT });
      t.like("the shortest timeout", await t.exec({ ...t.sh(SLEEP), timeoutMs: 1 }), { status: "timed_out" });
    },
  },
  {
    name: "timeout/not-reached",
    rules: ["6.3"],
    needs: ["timeout"],
    async run(t) {
      const result = await t.exec({ ...t.sh("sleep 0.2; exit 3"), timeoutMs: t.patience(20_000) });
      t.like("the result", result, { status: "exited", exit: { code: 3 } });
    },
  },
  {
    name: "timeout/keeps-partial-output",
    rules: ["6.1"],
    needs: ["timeout"],
    async run(t) {
      const result = await withDeadline(t, async (timeoutMs) => {
        const began = performance.now();
        const result = await t.exec({ ...t.sh(STUBBORN), timeoutMs, killGraceMs: 500 });
        return { ...result, graceMs: performance.now() - began - timeoutMs };
      });
      t.like("the result", result, { status: "timed_out", exit: { signal: 9 }, stdout: "partial\n" });
      t.between("the time from the deadline to the answer", result.graceMs, 450, Infinity);
    },
  },
  {
    name: "timeout/is-never-success",
    rules: ["6.3"],
    needs: ["timeout"],
    async run(t) {
      const command = { ...t.sh(`trap "exit 0" TERM; ${READY}; ${IDLE}`), killGraceMs: longGrace(t) };
      const result = await withDeadline(t, (timeoutMs) => t.exec({ ...command, timeoutMs }));
      t.like("the result", result, { status: "timed_out", exit: { code: 0 } });
    },
  },
  {
    name: "timeout/leaves-no-orphans",
    rules: ["6.2"],
    needs: ["timeout"],
    async run(t) {
      await needProgram(t, "setsid");
      const command = t.sh(`(setsid ${SLEEP} & echo $! > a); ${SLEEP} & echo $! > b; ${READY}; wait`);
      const { record } = await withDeadline(t, (timeoutMs) => t.exec({ ...command, timeoutMs }));
      for (const name of ["a", "b"]) {
        const pid = Number(await lineIn(t, name));
        t.ok(`sleep ${name} is gone`, !(await t.alive(pid)), pid);
        if (record) t.match(`the name of ${pid} in killed`, record.killed.find((p) => p.pid === pid)?.name ?? "", /./);
      }
    },
  },
  {
    name: "timeout/is-not-the-rpc-deadline",
    rules: ["6.6"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(`${COUNT}; ${GATE}; echo done`), id: t.id(), neverAbandon: true };
      await t.rejects("a call with a short deadline", t.process.exec(request, { timeoutMs: 300 }));
      const [again] = await Promise.all([t.process.exec(request), openGate(t)]);
      t.like("the same call again", again, { stdout: "done\n", record: { status: Status.EXITED } });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "cancel/stops-the-tree",
    rules: ["6.2", "6.4"],
    needs: ["cancel"],
    async run(t) {
      const running = await t.spawn(t.sh(`(${SLEEP} & echo $! > child; wait) & echo $$ > leader; exec ${SLEEP}`));
      const pids = [await lineIn(t, "leader"), await lineIn(t, "child")];
      await running.cancel();
      for (const pid of pids) t.ok("each process is gone when Cancel answers", !(await t.alive(pid)), pid);
      const result = await running.finish();
      t.like("the result", result, { status: "cancelled", exit: { signal: 15 } });
      if (result.record) t.like("the record", result.record, { cause: StopCause.CANCEL, survivors: [] });
    },
  },
  {
    name: "cancel/allows-a-last-word",
    rules: ["6.1", "6.4"],
    needs: ["cancel"],
    async run(t) {
      const command = t.sh(`trap "echo bye; exit 0" TERM; echo ready; ${IDLE}`);
      const running = await t.spawn({ ...command, killGraceMs: longGrace(t) });
      await running.readUntil("ready\n");
      await running.cancel();
      t.like("the result", await running.finish(), { status: "cancelled", exit: { code: 0 }, stdout: "ready\nbye\n" });
    },
  },
  {
    name: "cancel/wakes-a-stopped-program",
    rules: ["6.1"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, {
        ...t.sh(`trap "exit 5" TERM; kill -STOP $$; ${IDLE}`),
        killGraceMs: longGrace(t),
      });
      await suspended(t, reader.record.pid ?? 0);
      const { record } = await t.within("Cancel", t.process.cancel({ id: reader.id }));
      t.like("the record", record, { status: Status.CANCELLED, exit: code(5) });
    },
  },
  {
    name: "cancel/kills-a-stubborn-child",
    rules: ["6.1", "6.4"],
    needs: ["cancel"],
    async run(t) {
      const child = `sh -c 'trap "" TERM HUP; echo $$ > child; exec ${SLEEP}' >/dev/null 2>&1`;
      const running = await t.spawn({ ...t.sh(`${child} & wait`), killGraceMs: 200 });
      const pid = await lineIn(t, "child");
      await running.cancel();
      t.ok("the child is gone when Cancel answers", !(await t.alive(pid)), pid);
    },
  },
  {
    name: "cancel/finds-a-hidden-daemon",
    rules: ["6.2"],
    needs: ["protocol"],
    async run(t) {
      if (t.info.treeTracking !== TreeTracking.CGROUP) t.unsupported("the backend tracks trees without cgroups");
      await needProgram(t, "setsid");
      const daemon = `setsid env -i PATH="$PATH" sh -c 'echo $$ > daemon; exec ${SLEEP}' >/dev/null 2>&1`;
      const running = await t.spawn(t.sh(`(${daemon} &); echo ready; ${SLEEP}`));
      await running.readUntil("ready\n");
      const pid = await lineIn(t, "daemon");
      await running.cancel();
      t.ok("the daemon is gone", !(await t.alive(pid)), pid);
    },
  },
  {
    name: "cancel/hastened",
    rules: ["6.4", "6.5"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(STUBBORN), killGraceMs: longGrace(t) });
      await reader.untilText("partial\n");
      const first = await t.within("Cancel with no_wait", t.process.cancel({ id: reader.id, noWait: true }));
      t.like("its record", first.record, { status: Status.CANCELLING, cause: StopCause.CANCEL, exit: undefined });
      const second = await t.within("Cancel with no grace", t.process.cancel({ id: reader.id, killGraceMs: 0 }));
      const killed = [{ pid: reader.record.pid }];
      t.like("its record", second.record, { status: Status.CANCELLED, exit: signal(9), killed });
    },
  },
  {
    name: "cancel/first-cause-stands",
    rules: ["6.5"],
    needs: ["protocol"],
    async run(t) {
      const { record } = await withDeadline(t, async (timeoutMs) => {
        const { id } = await spawnOwned(t, { ...t.sh(STUBBORN), timeoutMs, killGraceMs: longGrace(t) });
        await recordWhen(t, "the deadline", id, ({ cause }) => cause);
        return t.process.cancel({ id, killGraceMs: 0 });
      });
      t.like("the record", record, { status: Status.TIMED_OUT, cause: StopCause.TIMEOUT, exit: signal(9) });
    },
  },
  {
    name: "stop/no-timeout",
    rules: ["6.3"],
    needs: ["protocol"],
    async run(t) {
      const result = await t.process.exec({
        ...t.sh("sleep 0.3; echo done"),
        id: t.id(),
        timeoutMs: 1,
        noTimeout: true,
      });
      t.like("the result", result, { stdout: "done\n", record: { status: Status.EXITED } });
    },
  },
  {
    name: "cancel/gives-survivors-their-grace",
    rules: ["6.1", "6.4", "5.10"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      const child = `trap 'echo yes > termed' TERM; echo $$ > child; ${IDLE}`;
      await t.process.exec({ ...t.sh('sh -c "$1" >/dev/null 2>&1 &', child), id, killGraceMs: longGrace(t) });
      const pid = await lineIn(t, "child");
      await t.process.cancel({ id, noWait: true });
      await lineIn(t, "termed");
      const waiting = meanwhile(t.process.cancel({ id }));
      const early = await Promise.race([waiting, t.sleep(t.patience(200))]);
      t.equal("the answer of Cancel while a survivor lives", early, undefined);
      await t.within("Cancel with a short grace", t.process.cancel({ id, killGraceMs: 100 }));
      t.ok("a survivor that outlasts SIGTERM is gone when Cancel answers", !(await t.alive(pid)), pid);
      await t.within("the answer of the Cancel that was waiting", waiting);
    },
  },
];
