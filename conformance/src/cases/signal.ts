// Checks the basics of Signal: names and numbers, the three scopes, signals after the exit, and repeated requests.
import { SignalScope, Status, StopCause } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import {
  FATAL_SIGNALS,
  fourAtATime,
  gone,
  IDLE,
  lineIn,
  needProgram,
  range,
  SLEEP,
  suspended,
} from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { signal } from "./support/records.ts";

/**
 * The signal for an execution with no process left. It does no harm if a faulty backend sends it to an unrelated
 * process.
 */
const HARMLESS = { case: "name", value: "CONT" } as const;
const SCOPES = [SignalScope.PROCESS, SignalScope.PROCESS_GROUP, SignalScope.TREE];

export const signals: Case[] = [
  {
    name: "signal/every-number",
    rules: ["7.1"],
    needs: ["signal", "exit-signal", "live-input"],
    timeoutMs: 60_000,
    async run(t) {
      await fourAtATime(FATAL_SIGNALS, async (number) => {
        const running = await t.spawn({ ...t.sh("ulimit -c 0; exec cat"), openStdin: true });
        await running.write("ready\n");
        await running.readUntil("ready\n");
        t.equal(`signal ${number} is delivered`, await running.signal(number), true);
        t.like(`signal ${number}`, await running.finish(), { status: "exited", exit: { signal: number } });
      });
    },
  },
  {
    name: "signal/names",
    rules: ["7.1"],
    needs: ["protocol"],
    async run(t) {
      for (const [name, number] of Object.entries({ SIGINT: 2, HUP: 1, sigusr1: 10, Kill: 9, "": 15 })) {
        const reader = await start(t, { command: "sleep", args: ["600"], cwd: t.dir });
        await t.process.signal({ id: reader.id, signal: name ? { case: "name", value: name } : undefined });
        const wanted = { status: Status.EXITED, cause: StopCause.UNSPECIFIED, exit: signal(number) };
        t.like(`after ${name || "the default signal"}`, await reader.finish(), wanted);
      }
    },
  },
  {
    name: "signal/interrupt-is-handled",
    rules: ["7.1"],
    needs: ["signal"],
    async run(t) {
      const running = await t.spawn(t.sh(`trap "echo bye; exit 5" INT; echo ready; ${IDLE}`));
      await running.readUntil("ready\n");
      await running.signal("SIGINT", "process-group");
      t.like("the result", await running.finish(), { status: "exited", exit: { code: 5 }, stdout: "ready\nbye\n" });
    },
  },
  {
    name: "signal/stop-and-continue",
    rules: ["7.1", "5.3"],
    needs: ["signal", "live-input"],
    async run(t) {
      const running = await t.spawn({ ...t.sh("echo $$; read x; exit 3"), openStdin: true });
      const pid = Number(await running.readUntil("\n"));
      await running.signal("SIGSTOP");
      await suspended(t, pid);
      await running.write("\n");
      await running.signal("SIGCONT");
      t.like("the result", await running.finish(), { status: "exited", exit: { code: 3 } });
    },
  },
  {
    name: "signal/scopes",
    rules: ["7.2", "7.3"],
    needs: ["signal"],
    async run(t) {
      await needProgram(t, "setsid");
      const apart = `setsid sh -c 'echo $$ > apart; exec ${SLEEP}'`;
      const running = await t.spawn(t.sh(`${apart} & ${SLEEP} & echo $! > member; echo $$ > leader; wait`));
      const [leader, member, other] = [await lineIn(t, "leader"), await lineIn(t, "member"), await lineIn(t, "apart")];
      await running.signal("SIGTERM", "process");
      await gone(t, "the program", leader);
      t.ok("a child survives a signal to the process", await t.alive(member));
      t.equal("delivered to the group after the exit", await running.signal("SIGTERM", "process-group"), true);
      await gone(t, "the member of the group", member);
      t.ok("a child in another session survives a signal to the group", await t.alive(other));
      t.equal("delivered to the tree after the exit", await running.signal("SIGTERM", "tree"), true);
      await gone(t, "the child in another session", other);
      t.like("the result", await running.finish(), { status: "exited", exit: { signal: 15 } });
    },
  },
  {
    name: "signal/group",
    rules: ["7.2"],
    needs: ["signal"],
    async run(t) {
      const bystander = await t.spawn(t.sh(`echo $$; exec ${SLEEP}`));
      const running = await t.spawn(t.sh(`${SLEEP} & echo $!; exec ${SLEEP}`));
      const child = Number(await running.readUntil("\n"));
      await running.signal("SIGKILL", "process-group");
      await gone(t, "the child", child);
      t.like("the result", await running.finish(), { exit: { signal: 9 } });
      t.ok("another execution lives", await t.alive(Number(await bystander.readUntil("\n"))));
    },
  },
  {
    name: "signal/after-the-end",
    rules: ["7.3"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      await t.process.exec({ ...t.sh(`${SLEEP} >/dev/null 2>&1 & echo $! > child`), id });
      const child = await lineIn(t, "child");
      t.like("to the process", await t.process.signal({ id, signal: HARMLESS }), { delivered: false });
      t.ok("the survivor lives", await t.alive(child));
      t.like("to the tree", await t.process.signal({ id, scope: SignalScope.TREE }), { delivered: true });
      await gone(t, "the survivor", child);
      const finished = t.id();
      await t.process.exec({ command: "true", id: finished });
      for (const scope of SCOPES) {
        t.like(
          `to ${SignalScope[scope]} with none left`,
          await t.process.signal({ id: finished, signal: HARMLESS, scope }),
          {
            delivered: false,
          },
        );
      }
    },
  },
  {
    name: "signal/reused-pid",
    rules: ["7.3"],
    needs: ["protocol"],
    // The case rewinds the kernel's pid counter, and needs the next new process to be its own.
    exclusive: true,
    async run(t) {
      await needProgram(t, "setsid");
      const counter = "/proc/sys/kernel/ns_last_pid";
      const rewrite = `{ last=$(cat ${counter}) && echo $last > ${counter}; } 2>/dev/null || echo no`;
      if (await t.run(rewrite)) t.unsupported(`${counter} cannot be written`);
      for (const _ of range(1, 5)) {
        const id = t.id();
        const pid = Number(Buffer.from((await t.process.exec({ ...t.sh("echo $$"), id })).stdout).toString());
        const stranger = `setsid sh -c 'echo $$ > ${id}; exec ${SLEEP}' >/dev/null 2>&1`;
        await t.run(`echo ${pid - 1} > ${counter}; ${stranger} &`);
        if (Number(await lineIn(t, id)) !== pid) continue;
        for (const scope of SCOPES)
          t.like(SignalScope[scope], await t.process.signal({ id, scope }), { delivered: false });
        await t.process.cancel({ id });
        return t.ok("the process that took the pid lives", await t.alive(pid));
      }
      t.unsupported("no process could be given a used pid");
    },
  },
  {
    name: "signal/repeated-request",
    rules: ["7.4"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, t.sh(`trap "echo one" USR1; trap "echo two; exit" USR2; echo ready; ${IDLE}`));
      const send = (value: string, requestId: string) =>
        t.process.signal({ id: reader.id, signal: { case: "name", value }, requestId });
      await reader.untilText("ready\n");
      await send("USR1", "a");
      await reader.untilText("one\n");
      t.like("the repeat", await send("USR1", "a"), { delivered: true });
      await send("USR2", "b");
      await reader.finish();
      t.bytes("the traps that ran", reader.stdout, "ready\none\ntwo\n");
      t.like("a repeat after the exit", await send("USR2", "b"), { delivered: true });
    },
  },
];
