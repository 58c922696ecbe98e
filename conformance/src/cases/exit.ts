import { timestampMs } from "@bufbuild/protobuf/wkt";
import { AckMode, SignalScope, Status, StopCause, signalName } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { FATAL_SIGNALS, fourAtATime, MiB, range, seq } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, signal, spawnOwned } from "./support/records.ts";
import { writer } from "./support/writer.ts";

export const exits: Case[] = [
  {
    name: "exit/every-code",
    rules: ["5.1"],
    timeoutMs: 90_000,
    async run(t) {
      await fourAtATime(range(0, 255), async (code) => {
        t.like(`exit ${code}`, await t.exec(t.sh(`exit ${code}`)), { status: "exited", exit: { code } });
      });
    },
  },
  {
    name: "exit/every-fatal-signal",
    rules: ["5.2"],
    needs: ["exit-signal"],
    timeoutMs: 60_000,
    async run(t) {
      await fourAtATime(FATAL_SIGNALS, async (number) => {
        // Shells catch or ignore some signals, so the victim is cat. The FIFO opens once the shell has become it.
        const script = "ulimit -c 0; mkfifo $1; (exec 3> $1; kill -$1 $$) & exec cat $1";
        const result = await t.exec(t.sh(script, String(number)));
        t.like(`signal ${number}`, result, { status: "exited", exit: { signal: number } });
        if (!result.record) return;
        t.like(`signal ${number}`, result.record.exit, { kind: { value: { name: signalName(number) ?? "" } } });
      });
    },
  },
  {
    name: "exit/signal-is-not-a-code",
    rules: ["5.1", "5.2"],
    needs: ["exit-signal"],
    async run(t) {
      t.equal("kill -KILL", (await t.exec(t.sh("kill -KILL $$"))).exit, { signal: 9 });
      t.equal("exit 9", (await t.exec(t.sh("exit 9"))).exit, { code: 9 });
      t.equal("exit 137", (await t.exec(t.sh("exit 137"))).exit, { code: 137 });
    },
  },
  {
    name: "exit/unnamed-signal",
    rules: ["5.2"],
    needs: ["exit-signal"],
    async run(t) {
      t.equal("kill -36", (await t.exec(t.sh("kill -36 $$"))).exit, { signal: 36 });
    },
  },
  {
    name: "exit/killed-is-not-success",
    rules: ["5.2", "5.3"],
    async run(t) {
      for (const number of [9, 15, 36]) {
        const { exit } = await t.exec(t.sh(`kill -${number} $$`));
        t.ok(`death by signal ${number} is not exit code 0`, exit && !("code" in exit && exit.code === 0), exit);
      }
    },
  },
  {
    name: "exit/streamed",
    rules: ["5.1", "5.2"],
    needs: ["stream"],
    async run(t) {
      for (const code of [0, 1, 127, 137, 255]) {
        const result = await (await t.spawn(t.sh(`echo last; exit ${code}`))).finish();
        t.like(`exit ${code}`, result, { status: "exited", exit: { code }, stdout: "last\n" });
      }
      if (!t.has("exit-signal")) return;
      t.equal("kill -KILL", (await (await t.spawn(t.sh("kill -KILL $$"))).finish()).exit, { signal: 9 });
    },
  },
  {
    name: "exit/output-comes-first",
    rules: ["5.4"],
    async run(t) {
      const stdout = seq(5000);
      await fourAtATime(range(1, 12), async () => {
        t.like("the result", await t.exec({ command: "seq", args: ["1", "5000"] }), { exit: { code: 0 }, stdout });
      });
    },
  },
  {
    name: "exit/log-is-complete-at-the-exit",
    rules: ["5.4", "5.5"],
    needs: ["protocol"],
    async run(t) {
      const { id } = await spawnOwned(t, { command: "seq", args: ["1", "5000"] });
      const record = await recordWhen(t, "an exit while the output is unread", id, ({ exit }) => exit);
      t.like("the record", record, { outputBytes: 23_893n, exitCursor: 23_893n, acknowledged: 0n });
      const reader = await follow(t, id);
      await reader.until("the exit", () => reader.exit);
      t.bytes("the output before the exit event", reader.stdout, seq(5000));
    },
  },
  {
    name: "exit/with-a-full-window",
    rules: ["5.4", "5.5"],
    needs: ["protocol"],
    async run(t) {
      const program = writer(t, t.limits.windowBytes + 4 * MiB);
      const { id, ownerKey } = await spawnOwned(t, program.command);
      await program.stalled();
      const kill = { case: "name", value: "KILL" } as const;
      await t.process.signal({ id, signal: kill, scope: SignalScope.PROCESS_GROUP });
      const record = await finalRecord(t, id);
      t.like("the record", record, { exit: signal(9), truncated: false });
      t.between("exit_cursor, against what was written", record.exitCursor ?? -1, await program.progress(), Infinity);
      const reader = await follow(t, id, { ownerKey, ackMode: AckMode.MANUAL });
      await reader.finish();
      t.bytes("the output", reader.stdout, program.output.subarray(0, Number(record.outputBytes)));
    },
  },
  {
    name: "exit/after-closing-output",
    rules: ["5.5"],
    async run(t) {
      const result = await t.exec(t.sh("echo a; exec >&- 2>&-; sleep 0.3; exit 3"));
      t.like("the result", result, { exit: { code: 3 }, stdout: "a\n" });
    },
  },
  {
    name: "exit/record",
    rules: ["5.6"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh("sleep 0.3; i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; printf abc; exit 2");
      const began = performance.now();
      const reader = await start(t, command);
      t.like("the first record", reader.record, { instanceId: t.info.instanceId, ...command });
      const record = await reader.finish();
      const elapsed = performance.now() - began;
      const ending = { status: Status.EXITED, exit: code(2), cause: StopCause.UNSPECIFIED, killed: [], survivors: [] };
      t.like("the final record", record, { ...command, ...ending, outputBytes: 3n, outputLeftOpen: false });
      const { usage, createdAt, finishedAt } = record;
      if (!usage || !createdAt || !finishedAt) return t.ok("the record has its times and usage", false, record);
      t.between("wall_ms", usage.wallMs, 250, elapsed * 1.1 + 50);
      t.between("the CPU time", usage.userCpuMs + usage.systemCpuMs, 1, elapsed * 1.1 + 50);
      t.between("finished_at after created_at", timestampMs(finishedAt) - timestampMs(createdAt), 250, Infinity);
      await t.process.cancel({ id: record.id });
      t.like("the record after a Cancel", await recordOf(t, record.id), { ...ending, usage, finishedAt });
    },
  },
];
