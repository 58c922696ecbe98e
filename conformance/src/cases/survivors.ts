// Checks stopping the processes that a program has left running: at its exit under AFTER_EXIT_KILL, or later by Cancel.
import { AfterExit, Status, StopCause } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { GATE, gone, IDLE, lineIn, longGrace, needProgram, openGate, SLEEP } from "./support/programs.ts";
import { code, recordOf, recordWhen, signal } from "./support/records.ts";
import { execute, waysToStart } from "./support/ways.ts";

/** Waits until a child has set itself up, which it shows by writing its pid to the file `child`. */
const AWAIT_CHILD = "until [ -s child ]; do sleep 0.02; done";

export const survivors: Case[] = [
  {
    name: "children/killed",
    rules: ["5.9"],
    needs: ["exec"],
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
    needs: ["exec"],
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
    needs: ["exec"],
    async run(t) {
      const id = t.id();
      const { record } = await t.process.exec({ ...t.sh(`${SLEEP} >/dev/null 2>&1 & echo $! > child`), id });
      t.like("the record", record, { status: Status.EXITED, hasSurvivors: true });
      const after = await t.process.cancel({ id });
      t.ok("the child is gone", !(await t.alive(await lineIn(t, "child"))));
      t.like("the record after Cancel", after.record, { status: Status.EXITED, exit: code(0), hasSurvivors: false });
    },
  },
  {
    name: "children/killed-by-every-way",
    rules: ["5.9"],
    needs: ["exec"],
    async run(t) {
      const bystander = await execute(t, t.sh(`${SLEEP} >/dev/null 2>&1 & echo $!`));
      const script = `(${SLEEP} >/dev/null 2>&1 & echo $!); kill -USR1 $$`;
      for (const { name, run } of waysToStart(t)) {
        const { stdout, record } = await run({ ...t.sh(script), afterExit: AfterExit.KILL });
        t.ok(`the orphan of ${name} is gone`, !(await t.alive(String(stdout))), `process ${stdout} is alive`);
        const ending = { status: Status.EXITED, exit: signal(10), cause: StopCause.UNSPECIFIED, hasSurvivors: false };
        t.like(`the record of ${name}`, record, ending);
      }
      t.ok("the survivor of another execution runs on", await t.alive(String(bystander.stdout)), "it is gone");
    },
  },
  {
    name: "children/killed-as-by-any-stop",
    rules: ["5.9", "6.1", "6.2"],
    needs: ["exec"],
    async run(t) {
      await needProgram(t, "setsid");
      const child = `trap 'sleep 0.1; echo bye > farewell; exit' TERM; echo $$ > child; ${IDLE}`;
      const command = t.sh(`setsid sh -c "$1" >/dev/null 2>&1 & ${AWAIT_CHILD}`, child);
      const call = execute(t, { ...command, afterExit: AfterExit.KILL, killGraceMs: longGrace(t) });
      t.like("the record", (await t.within("the answer", call)).record, { status: Status.EXITED, exit: code(0) });
      t.equal("what a child in another session did at SIGTERM", await t.run("cat farewell || :"), "bye\n");
      t.ok("that child is gone", !(await t.alive(await lineIn(t, "child"))), "it is alive");
    },
  },
  {
    name: "children/survivors-of-every-kind",
    rules: ["5.10"],
    needs: ["exec"],
    async run(t) {
      await needProgram(t, "setsid");
      const child = `echo $$ > child; exec ${SLEEP}`;
      const kinds = {
        "holds the output": 'sh -c "$1" &',
        "has its own session": '(setsid sh -c "$1" >/dev/null 2>&1 &);',
        "ignores SIGTERM": `trap '' TERM; sh -c "$1" >/dev/null 2>&1 &`,
      };
      for (const [kind, launch] of Object.entries(kinds)) {
        const { record } = await execute(t, t.sh(`rm -f child; ${launch} ${AWAIT_CHILD}; exit 3`, child));
        t.like(`the record, with a child that ${kind}`, record, { hasSurvivors: true });
        const { id, status, exit, cause, finishedAt } = record;
        t.like("the record that Get gives", await recordOf(t, id), { hasSurvivors: true });
        const after = await t.process.cancel({ id, killGraceMs: 100 });
        t.ok(`Cancel has ended a child that ${kind}`, !(await t.alive(await lineIn(t, "child"))), "it is alive");
        t.like("the record after Cancel", after.record, { status, exit, cause, finishedAt, hasSurvivors: false });
      }
    },
  },
  {
    name: "children/no-survivors",
    rules: ["5.10"],
    needs: ["exec"],
    revision: 3,
    async run(t) {
      for (const { name, run } of waysToStart(t)) {
        const { record } = await run(t.sh("true & wait"));
        t.like(`${name} of a program that left nothing`, record, { hasSurvivors: false });
      }
      const { record } = await execute(t, t.sh(`${GATE} >/dev/null 2>&1 & echo $! > child`));
      t.like("the record while a child waits", record, { hasSurvivors: true });
      await openGate(t);
      await gone(t, "the child", await lineIn(t, "child"));
      await recordWhen(t, "a record with no survivors, once the last has ended", record.id, (now) => !now.hasSurvivors);
    },
  },
];
