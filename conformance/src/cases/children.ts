// Checks what happens when a child outlives the program, and perhaps holds its output open. With `after_exit` LEAVE
// (Exec's default) the backend answers without waiting for the child, and lets it run on. With FOLLOW (a stream's
// default) it waits for the end of the output.
import { AfterExit, SignalScope, Status, StopCause } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { fourAtATime, GATE, KiB, lineIn, MiB, openGate, READY, SLEEP, seq, withDeadline } from "./support/programs.ts";
import { outlastDeadline } from "./support/quick-deadline.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, signal, spawnOwned } from "./support/records.ts";
import { execute, waysToStart } from "./support/ways.ts";
import { writer } from "./support/writer.ts";

/**
 * A deadline beyond every wait in these cases. Otherwise a backend that wrongly waits for a child could pass by timing
 * out.
 */
const FAR_DEADLINE = { timeoutMs: 600_000 };

export const children: Case[] = [
  {
    name: "children/holding-the-pipe",
    rules: ["5.7"],
    async run(t) {
      const call = t.exec({
        ...t.sh(`${SLEEP} & echo $! > child; echo started`),
        ...(t.has("protocol") && FAR_DEADLINE),
      });
      const result = await t.within("an answer while a child holds the output", call, 5000);
      t.like("the result", result, { status: "exited", exit: { code: 0 }, stdout: "started\n" });
      t.ok("the child runs on", await t.alive(await lineIn(t, "child")));
      if (result.record) t.like("the record", result.record, { outputLeftOpen: true, hasSurvivors: true });
    },
  },
  {
    name: "children/holding-one-descriptor",
    rules: ["5.7", "5.4"],
    needs: ["protocol"],
    async run(t) {
      const holders = [
        ["stdout", `${SLEEP} 2>/dev/null`, true],
        ["stderr", `${SLEEP} >/dev/null`, true],
        ["stdin, with input unread", `${SLEEP} <&3 >/dev/null 2>&1`, false],
      ] as const;
      await fourAtATime([...holders], async ([held, child, outputLeftOpen]) => {
        const script = `exec 3<&0; ${child} 3<&- & echo $!; seq 5000 >&2; exit 3`;
        const call = execute(t, {
          ...t.sh(script),
          ...FAR_DEADLINE,
          stdin: Buffer.alloc(outputLeftOpen ? 0 : 256 * KiB),
        });
        const outcome = await t.within(`an answer while a child holds ${held}`, call);
        const record = { status: Status.EXITED, exit: code(3), truncated: false, filterLeftRunning: false };
        t.like(`the result while a child holds ${held}`, outcome, { stderr: seq(5000), record });
        if (outputLeftOpen) t.like("its record", outcome.record, { outputLeftOpen });
        t.ok(`the child that holds ${held} runs on`, await t.alive(String(outcome.stdout)), "it is gone");
      });
    },
  },
  {
    name: "children/printing-without-pause",
    rules: ["5.7"],
    needs: ["protocol"],
    async run(t) {
      // The child never stops printing, so a backend that waits for the output to go quiet never answers.
      const call = execute(t, { ...t.sh("while :; do echo log; sleep 0.02; done & kill -KILL $$"), ...FAR_DEADLINE });
      const { record } = await t.within("an answer while a child keeps printing", call);
      t.like("the record", record, { status: Status.EXITED, exit: signal(9), outputLeftOpen: true });
    },
  },
  {
    name: "children/printing-after-the-end",
    rules: ["5.7"],
    needs: ["protocol"],
    async run(t) {
      // The child writes more than a pipe holds and more than the Exec's limit. It survives only if the backend keeps
      // draining its output.
      const flood = "dd if=/dev/zero bs=65536 count=20 2>/dev/null";
      const child = `${GATE}; echo log && ${flood} && ${flood.replace("2>", ">&2 2>")} && echo yes > alive`;
      const request = { ...t.sh(`(${child}) & echo up`), id: t.id(), maxOutputBytes: 1000n };
      const result = { stdout: "up\n", stderr: "", record: { status: Status.EXITED, exit: code(0) } };
      t.like("the result", await execute(t, request), result);
      await openGate(t);
      await lineIn(t, "alive");
      t.like("the result of a repeat", await execute(t, request), result);
    },
  },
  {
    name: "children/outlast-the-deadline",
    rules: ["5.7", "5.6"],
    needs: ["protocol"],
    async run(t) {
      const script = `${SLEEP} >/dev/null 2>&1 & echo $!; ${SLEEP} & echo $!`;
      const request = { ...t.sh(script), killGraceMs: 0, abandonAfterMs: 0 };
      const { record, stdout } = await outlastDeadline(t, (timeoutMs) => execute(t, { ...request, timeoutMs }));
      for (const pid of String(stdout).trim().split("\n")) {
        t.ok("a child runs on after the deadline of a program that ended in time", await t.alive(pid), "it is gone");
      }
      const ending = { status: Status.EXITED, exit: code(0), cause: StopCause.UNSPECIFIED };
      t.like("a repeat after the deadline", (await execute(t, { ...request, id: record.id })).record, ending);
    },
  },
  {
    name: "children/left-by-a-stream",
    rules: ["5.7"],
    needs: ["exec"],
    async run(t) {
      const script = `(${GATE}; echo later; ${SLEEP}) & echo up`;
      const reader = await start(t, { ...t.sh(script), afterExit: AfterExit.LEAVE, retainBytes: 1000n });
      const ending = { status: Status.EXITED, outputBytes: 3n, outputLeftOpen: true };
      t.like("the final record", await t.within("the stream's end", reader.finish()), ending);
      await openGate(t);
      await recordWhen(t, "the later output", reader.id, ({ outputBytes }) => outputBytes === 9n);
      const [owner, observer] = [await follow(t, reader.id, { ownerKey: OWNER }), await follow(t, reader.id)];
      for (const each of [owner, observer]) await each.finish();
      t.bytes("what the owner reads again", owner.stdout, "up\n");
      t.bytes("what an observer reads", observer.stdout, "up\nlater\n");
    },
  },
  {
    name: "children/later-output-is-history",
    rules: ["5.7", "8.12"],
    needs: ["exec"],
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
    name: "children/result-ends-at-acknowledged",
    rules: ["8.21"],
    needs: ["exec", "records"],
    revision: 3,
    async run(t) {
      const request = { ...t.sh(`(${GATE}; echo later; ${SLEEP}) & echo up; echo too >&2`), id: t.id() };
      t.like("the result", await t.process.exec(request), { stdout: "up\n", stderr: "too\n" });
      await openGate(t);
      await recordWhen(t, "the later output", request.id, ({ outputBytes }) => outputBytes === 13n);
      const page = await t.process.readOutput({ id: request.id, waitMs: 0 });
      t.like("the record of a page", page, { record: { outputLeftOpen: true, acknowledged: 7n } });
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
    needs: ["exec"],
    async run(t) {
      const reader = await start(t, t.sh(`(${GATE}; echo late) & echo early; exit 3`));
      await reader.until("the exit", () => reader.exit);
      t.like("the exit event", reader.exit, { exit: code(3), cursor: 6n });
      // Wait longer than a backend keeps the output open under LEAVE.
      await t.sleep(400);
      t.like("the record", await recordOf(t, reader.id), { status: Status.RUNNING, exit: code(3) });
      await openGate(t);
      t.like("the final record", await reader.finish(), { status: Status.EXITED, outputLeftOpen: false });
      t.bytes("the output", reader.stdout, "early\nlate\n");
    },
  },
  {
    name: "children/followed-on-each-stream",
    rules: ["5.8"],
    needs: ["exec"],
    async run(t) {
      const holders = [
        ["stdout", "(sleep 0.6; echo late) 2>/dev/null &"],
        ["stderr", "(sleep 0.6; echo late >&2) >/dev/null &"],
      ] as const;
      await fourAtATime(waysToStart(t), async ({ name, run }) => {
        for (const [stream, script] of holders) {
          const outcome = await run({ ...t.sh(script), ...(name === "Exec" && { afterExit: AfterExit.FOLLOW }) });
          const record = { status: Status.EXITED, exit: code(0), outputLeftOpen: false };
          t.like(`${name}, with a child that holds ${stream}`, outcome, { [stream]: "late\n", record });
        }
      });
    },
  },
  {
    name: "children/followed-only-to-end-of-file",
    rules: ["5.8", "5.10"],
    needs: ["exec"],
    async run(t) {
      const reader = await start(t, t.sh(`${SLEEP} >/dev/null 2>&1 & echo $!`));
      const record = await t.within("the stream's end, while a child that has no output runs", reader.finish());
      t.like("the record", record, { status: Status.EXITED, outputLeftOpen: false, hasSurvivors: true });
      t.ok("the child runs on", await t.alive(String(reader.stdout)), "it is gone");
    },
  },
  {
    name: "children/followed-to-the-deadline",
    rules: ["5.8"],
    needs: ["exec"],
    async run(t) {
      const command = { ...t.sh(`${SLEEP} & echo $! > child; ${READY}`), afterExit: AfterExit.FOLLOW };
      const { record } = await withDeadline(t, (timeoutMs) => t.process.exec({ ...command, id: t.id(), timeoutMs }));
      t.like("the record", record, { status: Status.TIMED_OUT, cause: StopCause.TIMEOUT });
      t.ok("the child is gone", !(await t.alive(await lineIn(t, "child"))));
    },
  },
  {
    name: "children/dying-with-a-full-window",
    rules: ["5.8", "5.5", "8.17"],
    needs: ["exec"],
    revision: 3,
    async run(t) {
      const program = writer(t, t.limits.windowBytes + 4 * MiB);
      const { id } = await spawnOwned(t, t.sh(`(${program.script}) &`));
      await recordWhen(t, "the exit", id, ({ exit }) => exit);
      const written = await program.stalled();
      await t.process.signal({ id, scope: SignalScope.PROCESS_GROUP });
      const record = await finalRecord(t, id);
      t.like("the record, with the output still unread", record, { status: Status.EXITED, truncated: false });
      t.between("output_bytes, against what was written", record.outputBytes, written, Infinity);
    },
  },
];
