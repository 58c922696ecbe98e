import { AfterExit, SignalScope, Status, StopCause } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { GATE, lineIn, MiB, needProgram, openGate, READY, SLEEP, seq, withDeadline } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, spawnOwned } from "./support/records.ts";
import { writer } from "./support/writer.ts";

/** Takes a second over the ten lines of `seq 10`, so that it is still at work long after the program's exit. */
const SLOW_FILTER = 'while read -r line; do sleep 0.1; echo "$line"; done';

/** Children that outlive the program. */
export const children: Case[] = [
  {
    name: "children/holding-the-pipe",
    rules: ["5.7"],
    async run(t) {
      const call = t.exec(t.sh(`${SLEEP} & echo $! > child; echo started`));
      const result = await t.within("an answer while a child holds the output", call, 5000);
      t.like("the result", result, { status: "exited", exit: { code: 0 }, stdout: "started\n" });
      t.ok("the child runs on", await t.alive(await lineIn(t, "child")));
      if (result.record) t.like("the record", result.record, { outputLeftOpen: true, hasSurvivors: true });
    },
  },
  {
    name: "children/printing-after-the-end",
    rules: ["5.7"],
    needs: ["protocol"],
    async run(t) {
      const child = `${GATE}; echo log && dd if=/dev/zero bs=65536 count=40 && echo yes > alive`;
      t.like("the result", await t.exec(t.sh(`(${child}) & echo up`)), { stdout: "up\n" });
      await openGate(t);
      await lineIn(t, "alive");
    },
  },
  {
    name: "children/later-output-is-history",
    rules: ["5.7", "8.12"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(`(${GATE}; echo later >&2; ${SLEEP}) & echo up`), id: t.id() };
      t.like("the result", await t.process.exec(request), { stdout: "up\n", record: { outputBytes: 3n } });
      await openGate(t);
      await recordWhen(t, "the later output", request.id, ({ outputBytes }) => outputBytes === 9n);
      const observer = await follow(t, request.id);
      t.like("the final record", await observer.finish(), { status: Status.EXITED, outputBytes: 9n });
      t.like("what an observer reads", observer, { stdout: "up\n", stderr: "later\n" });
      const repeat = await t.process.exec(request);
      t.like("the repeated Exec", repeat, { stdout: "up\n", stderr: "", record: { outputBytes: 3n } });
    },
  },
  {
    name: "children/filter-on-a-named-pipe",
    rules: ["5.12"],
    needs: ["protocol"],
    async run(t) {
      const result = await t.exec(t.sh(`mkfifo pipe; ${SLOW_FILTER} < pipe & seq 10 > pipe`));
      t.like("the result", result, { status: "exited", exit: { code: 0 }, stdout: seq(10) });
    },
  },
  {
    name: "children/filter-by-process-substitution",
    rules: ["5.12", "5.9"],
    needs: ["protocol"],
    async run(t) {
      await needProgram(t, "bash");
      const args = ["-c", `${SLEEP} & exec > >(${SLOW_FILTER}); seq 10; exit 3`];
      for (const afterExit of [AfterExit.LEAVE, AfterExit.KILL]) {
        const result = await t.process.exec({ command: "bash", args, cwd: t.dir, id: t.id(), afterExit });
        const record = { status: Status.EXITED, exit: code(3), truncated: false };
        t.like(`the result under ${AfterExit[afterExit]}`, result, { stdout: seq(10), record });
      }
    },
  },
  {
    name: "children/filter-at-the-deadline",
    rules: ["5.12"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh(`mkfifo pipe; ${SLOW_FILTER} < pipe & seq 5000 > pipe; ${READY}`);
      const { record } = await withDeadline(t, (timeoutMs) => t.process.exec({ ...command, id: t.id(), timeoutMs }));
      t.like("the record", record, { status: Status.TIMED_OUT, cause: StopCause.TIMEOUT });
    },
  },
  {
    name: "children/background-pipeline",
    rules: ["5.12", "5.7"],
    needs: ["protocol"],
    async run(t) {
      const call = t.process.exec({ ...t.sh(`seq 5000 | ${SLOW_FILTER} & echo up >&2`), id: t.id() });
      t.like("the result", await t.within("an answer while the job works", call), {
        stderr: "up\n",
        record: { status: Status.EXITED, outputLeftOpen: true, hasSurvivors: true, truncated: false },
      });
    },
  },
  {
    name: "children/daemon-runs-on",
    rules: ["5.7"],
    async run(t) {
      const result = await t.exec(t.sh(`(exec </dev/null >/dev/null 2>&1; ${GATE}; echo yes > alive) & echo up`));
      t.like("the result", result, { exit: { code: 0 }, stdout: "up\n" });
      await openGate(t);
      await lineIn(t, "alive");
    },
  },
  {
    name: "children/followed",
    rules: ["5.5", "5.8"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, t.sh(`(${GATE}; echo late) & echo early; exit 3`));
      await reader.until("the exit", () => reader.exit);
      t.like("the exit event", reader.exit, { exit: code(3), cursor: 6n });
      // Longer than output is held open under LEAVE.
      await t.sleep(400);
      t.like("the record", await recordOf(t, reader.id), { status: Status.RUNNING, exit: code(3) });
      await openGate(t);
      t.like("the final record", await reader.finish(), { status: Status.EXITED, outputLeftOpen: false });
      t.bytes("the output", reader.stdout, "early\nlate\n");
    },
  },
  {
    name: "children/followed-to-the-deadline",
    rules: ["5.8"],
    needs: ["protocol"],
    async run(t) {
      const command = { ...t.sh(`${SLEEP} & echo $! > child; ${READY}`), afterExit: AfterExit.FOLLOW };
      const { record } = await withDeadline(t, (timeoutMs) => t.process.exec({ ...command, id: t.id(), timeoutMs }));
      t.like("the record", record, { status: Status.TIMED_OUT, cause: StopCause.TIMEOUT });
      t.ok("the child is gone", !(await t.alive(await lineIn(t, "child"))));
    },
  },
  {
    name: "children/dying-with-a-full-window",
    rules: ["5.8", "5.5"],
    needs: ["protocol"],
    async run(t) {
      const program = writer(t, t.limits.windowBytes + 4 * MiB);
      const { id } = await spawnOwned(t, t.sh(`(${program.script}) &`));
      await recordWhen(t, "the exit", id, ({ exit }) => exit);
      await program.stalled();
      await t.process.signal({ id, scope: SignalScope.PROCESS_GROUP });
      const record = await finalRecord(t, id);
      t.like("the record, with the output still unread", record, { status: Status.EXITED, truncated: false });
      t.between("output_bytes, against what was written", record.outputBytes, await program.progress(), Infinity);
    },
  },
  {
    name: "children/killed",
    rules: ["5.9"],
    needs: ["protocol"],
    async run(t) {
      const command = { ...t.sh(`${SLEEP} & echo $! > child; exit 3`), afterExit: AfterExit.KILL };
      const { record } = await t.process.exec({ ...command, id: t.id() });
      const pid = Number(await lineIn(t, "child"));
      t.ok("the child is gone", !(await t.alive(pid)));
      t.like("the record", record, { status: Status.EXITED, exit: code(3), hasSurvivors: false, killed: [{ pid }] });
    },
  },
  {
    name: "children/killed-after-output-has-ended",
    rules: ["5.9"],
    needs: ["protocol"],
    async run(t) {
      const line = `exec >&- 2>&-; trap '' TERM; ${SLEEP} & echo $! > child; sleep 0.2`;
      const command = { ...t.sh(line), afterExit: AfterExit.KILL, killGraceMs: 200 };
      const { record } = await t.process.exec({ ...command, id: t.id() });
      const pid = Number(await lineIn(t, "child"));
      t.like("the record", record, { status: Status.EXITED, exit: code(0), hasSurvivors: false, killed: [{ pid }] });
      t.ok("the child is gone", !(await t.alive(pid)));
    },
  },
  {
    name: "children/cancel-reaches-survivors",
    rules: ["5.10"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      const { record } = await t.process.exec({ ...t.sh(`${SLEEP} >/dev/null 2>&1 & echo $! > child`), id });
      t.like("the record", record, { status: Status.EXITED, hasSurvivors: true });
      const after = await t.process.cancel({ id });
      t.ok("the child is gone", !(await t.alive(await lineIn(t, "child"))));
      t.like("the record after Cancel", after.record, { status: Status.EXITED, exit: code(0), hasSurvivors: false });
    },
  },
];
