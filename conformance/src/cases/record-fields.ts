// Checks the fields of an execution's record: its command, times, CPU usage and `succeeded`, and that a final record
// never changes.
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { AfterExit, type Execution, Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { show } from "../run/assertions.ts";
import { GATE, IDLE, longGrace, openGate, READY, range, SLEEP, withDeadline } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code, recordOf } from "./support/records.ts";
import { execute, waysToStart } from "./support/ways.ts";

/** Runs until the kernel has counted 100 ms of its time in user mode. Clock ticks in /proc are 10 ms. */
const BURN = `until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ ticks _ < /proc/$$/stat && [ $ticks -ge 10 ]; do
  i=0; while [ $i -lt 2000 ]; do i=$((i + 1)); done
done`;

/** Exits with code 0 when it is stopped. */
const OBLIGING = `trap 'exit 0' TERM; ${READY}; echo up; ${IDLE}`;

export const recordFields: Case[] = [
  {
    name: "exit/record",
    rules: ["5.6"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh("echo $$ $(date +%s); sleep 0.1; exit 2", "a b", "");
      for (const { name, run } of waysToStart(t)) {
        const id = t.id();
        const began = performance.now();
        const { record, stdout } = await run({ ...command, id, env: { B: "1", A: "" } });
        const most = (performance.now() - began) * 1.1 + 50;
        const [pid, seconds = 0] = String(stdout).split(" ").map(Number);
        const asked = { ...command, id, instanceId: t.info.instanceId, shortened: false, terminal: undefined };
        const ending = { status: Status.EXITED, exit: code(2), cause: StopCause.UNSPECIFIED, failure: undefined };
        const output = { outputBytes: BigInt(stdout.length), truncated: false, outputLeftOpen: false };
        t.like(`the record of ${name}`, record, { ...asked, pid, ...ending, ...output, killed: [], survivors: [] });
        t.equal(`env_names of ${name}`, [...record.envNames].sort(), ["A", "B"]);
        const { createdMs, finishedMs, wallMs } = timesOf(t, record);
        t.between(`wall_ms of ${name}`, wallMs, 90, most);
        t.between(`finished_at after created_at, for ${name}`, finishedMs - createdMs, 90, most);
        const now = seconds * 1000;
        t.between(`created_at of ${name}, against the guest's clock`, createdMs, now - most - 1000, now + 2000);
      }
    },
  },
  {
    name: "exit/cpu-time",
    rules: ["5.6"],
    needs: ["protocol"],
    async run(t) {
      const burners = { "a program": t.sh(BURN), "a child that it waited for": t.sh('sh -c "$1"; :', BURN) };
      for (const [who, command] of Object.entries(burners)) {
        const { userCpuMs, systemCpuMs, wallMs } = timesOf(t, (await execute(t, command)).record);
        t.between(`user_cpu_ms, after ${who} has used 100 ms`, userCpuMs, 70, wallMs * 2 + 50);
        t.between(`system_cpu_ms, after ${who} has used 100 ms`, systemCpuMs, 0, wallMs * 2 + 50);
      }
      // Neither earlier programs' CPU time nor time spent asleep may be counted.
      const { userCpuMs, systemCpuMs, wallMs } = timesOf(
        t,
        (await execute(t, { command: "sleep", args: ["0.3"] })).record,
      );
      t.between("the CPU time of a program that sleeps for 300 ms", userCpuMs + systemCpuMs, 0, wallMs - 200);
    },
  },
  {
    name: "exit/record-as-it-goes",
    rules: ["5.6", "5.5", "5.13"],
    needs: ["exec"],
    async run(t) {
      const command = t.sh(`${SLEEP} & ${GATE}`);
      const began = performance.now();
      const reader = await start(t, command);
      const { id, pid, createdAt } = reader.record;
      const active = { ...command, pid, createdAt, status: Status.RUNNING, finishedAt: undefined, succeeded: false };
      t.ok("the first record has created_at", createdAt, reader.record);
      t.like("the record while it runs", await recordOf(t, id), { ...active, exit: undefined, usage: undefined });

      await openGate(t);
      await reader.until("the exit", () => reader.exit);
      const most = (performance.now() - began) * 1.1 + 50;
      const exited = await recordOf(t, id);
      t.like("the record while a child holds the output", exited, { ...active, exit: code(0), exitCursor: 0n });
      t.ok("that record has its usage", exited.usage, exited);

      await t.sleep(300);
      await t.process.cancel({ id });
      const final = await reader.finish();
      t.like("the record after a Cancel", final, { status: Status.CANCELLED, exit: code(0), pid, succeeded: false });
      t.between("wall_ms, which ends at the exit", timesOf(t, final).wallMs, 0, most);
    },
  },
  {
    name: "exit/final-record-never-changes",
    rules: ["5.6"],
    needs: ["exec"],
    async run(t) {
      const finals = [
        await execute(t, t.sh("exit 2")),
        await execute(t, t.sh("kill -TERM $$")),
        await withDeadline(t, (timeoutMs) => execute(t, { ...t.sh(`${READY}; ${SLEEP}`), timeoutMs })),
        await execute(t, { ...t.sh(`echo too much; ${SLEEP}`), maxOutputBytes: 1n }),
      ].map(({ record }) => record);
      const deadlineMs = t.patience(300);
      const reader = await start(t, { ...t.sh(SLEEP), timeoutMs: deadlineMs });
      await t.process.cancel({ id: reader.id });
      finals.push(await reader.finish());
      for (const { id } of finals) {
        await t.process.signal({ id, signal: { case: "name", value: "CONT" } });
        await t.process.cancel({ id, killGraceMs: 0 });
      }
      await t.sleep(deadlineMs + 50);
      for (const { id, status, exit, cause, pid, createdAt, finishedAt, usage } of finals) {
        const same = { status, exit, cause, pid, createdAt, finishedAt, usage: { wallMs: usage?.wallMs } };
        t.like(`a ${Status[status]} record after a Signal, a Cancel and a pause`, await recordOf(t, id), same);
      }
    },
  },
  {
    name: "exit/many-arguments-in-a-record",
    rules: ["5.6"],
    needs: ["protocol"],
    async run(t) {
      const args = range(1, Math.min(t.limits.maxArgs, 3000)).map((n) => `argument-${n}`);
      const { record } = await execute(t, { command: "true", args });
      const [shown, asked] = [record.args.join("\0"), args.join("\0")];
      t.ok("the record shows the beginning of the arguments", asked.startsWith(shown), record.args.slice(-3));
      t.equal("shortened", record.shortened, shown !== asked);
    },
  },
  {
    name: "exit/only-success-succeeds",
    rules: ["5.13"],
    needs: ["protocol"],
    async run(t) {
      const obliging = { ...t.sh(OBLIGING), killGraceMs: longGrace(t) };
      for (const { name, run } of waysToStart(t)) {
        for (const script of ["exit 1", "kill -KILL $$"]) {
          t.like(`"${script}" by ${name}`, (await run(t.sh(script))).record, { succeeded: false });
        }
      }
      const late = await withDeadline(t, (timeoutMs) => execute(t, { ...obliging, timeoutMs }));
      t.like("exit code 0 after a timeout", late.record, { status: Status.TIMED_OUT, succeeded: false });
      const loud = await execute(t, { ...t.sh("trap '' TERM; echo too much"), maxOutputBytes: 1n });
      t.like("exit code 0 after too much output", loud.record, { status: Status.CANCELLED, succeeded: false });
      if (!t.has("exec")) return;
      const reader = await start(t, obliging);
      await reader.untilText("up\n");
      const cancelled = { status: Status.CANCELLED, succeeded: false };
      t.like("exit code 0 after a Cancel", (await t.process.cancel({ id: reader.id })).record, cancelled);
      t.like("the end of its stream", await reader.finish(), cancelled);
    },
  },
  {
    name: "exit/success-says-so",
    rules: ["5.13"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const yes = { succeeded: true };
      for (const { name, run } of waysToStart(t)) {
        const request = { ...t.sh("echo warning >&2"), id: t.id() };
        t.like(name, (await run(request)).record, yes);
        t.like(`${name}, repeated`, (await run(request)).record, yes);
      }
      const parent = t.sh(`${SLEEP} &`);
      const { record } = await execute(t, parent);
      t.like("a program that left a child", record, yes);
      if (!t.has("exec")) return;
      const { id } = record;
      t.like("Get", await recordOf(t, id), yes);
      t.like("a later stream's first record", (await follow(t, id)).record, yes);
      t.like("Cancel of its survivor", (await t.process.cancel({ id })).record, yes);
      if (t.has("records")) t.like("Wait", (await t.process.wait({ id })).record, yes);
      t.like(
        "a program whose child was killed",
        (await execute(t, { ...parent, afterExit: AfterExit.KILL })).record,
        yes,
      );
    },
  },
];

function timesOf(t: Context, record: Execution) {
  const { usage, createdAt, finishedAt } = record;
  if (!usage || !createdAt || !finishedAt) {
    return t.fail("a final record", "usage, created_at and finished_at", show({ usage, createdAt, finishedAt }));
  }
  return { ...usage, createdMs: timestampMs(createdAt), finishedMs: timestampMs(finishedAt) };
}
