// Checks filters: children that are still processing the program's output when the program exits, as `tee` does in
// `exec > >(tee log)`. The backend must wait for a filter, but not for an ordinary background job.
import { AfterExit, Status, StopCause } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { needProgram, READY, SLEEP, seq, withDeadline } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { code } from "./support/records.ts";
import { execute, streamedWays } from "./support/ways.ts";

/** Takes a second over the ten lines of `seq 10`, so that it is still at work long after the program's exit. */
const SLOW_FILTER = 'while read -r line; do sleep 0.1; echo "$line"; done';

export const filters: Case[] = [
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
    name: "children/filter-that-works-for-seconds",
    rules: ["5.12"],
    needs: ["protocol"],
    idle: true,
    async run(t) {
      // A backend may give up on a filter that has stopped taking its input, but not on one that only takes long.
      const command = t.sh(`mkfifo pipe; ${SLOW_FILTER} < pipe & seq 35 > pipe`);
      const record = { status: Status.EXITED, truncated: false, filterLeftRunning: false };
      t.like("the result", await execute(t, command), { stdout: seq(35), record });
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
    name: "children/filter-cancelled",
    rules: ["6.7", "5.13"],
    needs: ["exec"],
    revision: 3,
    async run(t) {
      const command = t.sh(`mkfifo pipe; ${SLOW_FILTER} < pipe & seq 5000 > pipe`);
      const reader = await start(t, { ...command, afterExit: AfterExit.LEAVE });
      await reader.until("the program's exit", () => reader.exit);
      // Output that comes this long after the exit shows that the backend is waiting for the filter.
      const lines = (): number => String(reader.stdout).split("\n").length;
      const atExit = lines();
      await reader.until("fifteen more lines from the filter", () => lines() >= atExit + 15);
      const { record } = await t.process.cancel({ id: reader.id });
      t.like("the record", record, { status: Status.CANCELLED, exit: code(0), succeeded: false });
    },
  },
  {
    name: "children/filter-cancelled-at-the-exit",
    rules: ["6.7", "5.12"],
    needs: ["exec"],
    revision: 3,
    async run(t) {
      // The Cancel may arrive before the backend has looked for filters. If it then stops the filter and reports
      // EXITED, the caller takes a part of the output for the whole.
      const filter = `(: > reading; ${SLOW_FILTER}) < pipe &`;
      const command = t.sh(`mkfifo pipe; ${filter} seq 5000 > pipe; until [ -e reading ]; do sleep 0.05; done`);
      const reader = await start(t, { ...command, afterExit: AfterExit.LEAVE });
      await reader.until("the program's exit", () => reader.exit);
      const { record } = await t.process.cancel({ id: reader.id });
      t.like("the record", record, { status: Status.CANCELLED, exit: code(0), succeeded: false });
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
    name: "children/background-loop-in-bash",
    rules: ["5.12", "5.7"],
    needs: ["protocol"],
    async run(t) {
      await needProgram(t, "bash");
      // The loop ignores SIGINT. The two processes that it starts do not, and they inherit its input.
      const loop = `while read -r line; do sh -c ': > reading; ${SLEEP}; true'; done`;
      const args = ["-c", `seq 5000 | ${loop} & until [ -e reading ]; do sleep 0.05; done; echo up`];
      const call = t.process.exec({ command: "bash", args, cwd: t.dir, id: t.id() });
      t.like("the result", await t.within("an answer while the job works", call), {
        stdout: "up\n",
        record: { status: Status.EXITED, outputLeftOpen: true, hasSurvivors: true, truncated: false },
      });
    },
  },
  {
    name: "children/filter-in-every-setting",
    rules: ["5.12"],
    needs: ["exec"],
    async run(t) {
      const filtering = (pipe: string, to: string) =>
        t.sh(`mkfifo ${pipe}; ${SLOW_FILTER} < ${pipe} ${to} & seq 10 > ${pipe}; exit 3`);
      const record = { status: Status.EXITED, exit: code(3), truncated: false, filterLeftRunning: false };
      const [killing, onStderr, streamed] = await Promise.all([
        execute(t, { ...filtering("a", ""), afterExit: AfterExit.KILL }),
        execute(t, filtering("b", ">&2")),
        streamedWays(t)[0]?.run({ ...filtering("c", ""), afterExit: AfterExit.LEAVE }),
      ]);
      t.like("an Exec under KILL", killing, { stdout: seq(10), record });
      t.like("an Exec whose filter writes to stderr", onStderr, { stderr: seq(10), record });
      t.like("a Spawn under LEAVE", streamed, { stdout: seq(10), record });
    },
  },
];
