// Checks which processes a stop ends: its descendants, even ones that have detached themselves, and no process of
// another execution.
import { SignalScope, Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { lineIn, needProgram, READY, SLEEP, withDeadline } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { finalRecord } from "./support/records.ts";

export const stopReach: Case[] = [
  // Without cgroups, a backend recognises a tree's processes by their parent, their environment, or their session and
  // group. Each of these children keeps only one of those signs.
  reaches("a-child-with-only-its-parent", `setsid env -i PATH="$PATH" sh -c "$1" &`, "setsid"),
  reaches("an-orphan-with-only-its-environment", `(setsid sh -c "$1" &)`, "setsid"),
  reaches("an-orphan-with-only-its-session", `bash -c 'set -m; env -i PATH="$PATH" sh -c "$0" &' "$1"`, "bash"),
  reaches("an-orphan-with-only-its-group", `(env -i PATH="$PATH" sh -c "$1" &)`, "env"),
  {
    name: "stop/lists-what-it-ended",
    rules: ["6.2"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh(
        `sleep 0.05 & wait; cat /proc/$$/comm > name; mkfifo never 2>/dev/null; ${READY}; : < never`,
      );
      const { record } = await withDeadline(t, (timeoutMs) => t.process.exec({ ...command, id: t.id(), timeoutMs }));
      t.like("killed, after a child had ended by itself", record?.killed, [
        { pid: record?.pid, name: await lineIn(t, "name") },
      ]);
      t.like("a record with no stop", await t.process.exec({ ...t.sh(":"), id: t.id() }), { record: { killed: [] } });
    },
  },
  {
    name: "stop/deadline-spares-a-similar-id",
    rules: ["6.2", "6.3"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      const bystander = await survivorOf(t, t.id(`${id}0`));
      const { record } = await t.process.exec({ ...t.sh(`exec ${SLEEP}`), id, timeoutMs: 50, killGraceMs: 0 });
      t.like("the record", record, { status: Status.TIMED_OUT });
      t.ok("a process of an execution whose id begins with this one's lives on", await t.alive(bystander));
    },
  },
  {
    name: "stop/spares-other-executions",
    rules: ["6.2", "7.3"],
    needs: ["protocol"],
    async run(t) {
      const stem = t.id();
      const id = t.id(`${stem}.a`);
      const older = await survivorOf(t, stem);
      await start(t, { ...t.sh(`trap "" TERM; echo yes > ready; exec ${SLEEP}`), id });
      const bystanders = [older, await survivorOf(t, t.id(`${id}b`)), await survivorOf(t, t.id(`${stem}.A`))];
      await lineIn(t, "ready");
      await t.process.signal({ id, scope: SignalScope.TREE });
      await t.process.cancel({ id, killGraceMs: 0 });
      await finalRecord(t, id);
      for (const pid of bystanders)
        t.ok("an orphan of an execution with a similar id lives on", await t.alive(pid), pid);
    },
  },
];

/** Builds a case that checks that a stop ends a child. `launch` must start the script `$1` in the background. */
function reaches(name: string, launch: string, program: string): Case {
  // The process takes a name that misleads a careless reader of /proc/PID/stat.
  const child = `exec >/dev/null 2>&1; printf 'a) Z 1 1 (b' > /proc/$$/comm
    cat /proc/$$/comm > name; echo $$ > child; : < never`;
  const script = `: > child; mkfifo never 2>/dev/null; ${launch}
    until [ -s child ]; do sleep 0.02; done; ${READY}; exec ${SLEEP}`;
  return {
    name: `stop/reaches-${name}`,
    rules: ["6.2"],
    needs: ["protocol"],
    async run(t) {
      await needProgram(t, program);
      const command = t.sh(script, child);
      const { record } = await withDeadline(t, (timeoutMs) => t.process.exec({ ...command, id: t.id(), timeoutMs }));
      const pid = Number(await lineIn(t, "child"));
      t.ok("the child is gone when the stop is over", !(await t.alive(pid)), pid);
      t.like(
        "its entry in killed",
        record?.killed.filter((entry) => entry.pid === pid),
        [{ name: await lineIn(t, "name") }],
      );
    },
  };
}

/** Runs an Exec that leaves a child behind, and returns the child's pid. */
async function survivorOf(t: Context, id: string): Promise<number> {
  const { stdout } = await t.process.exec({ ...t.sh(`${SLEEP} >/dev/null 2>&1 & echo $!`), id });
  return Number(Buffer.from(stdout).toString());
}
