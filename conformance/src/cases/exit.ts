// Checks how a program's exit is reported: the exact code or signal, only for the program itself, and only after all
// the output that the program wrote.
import { AckMode, SignalScope, Status, StopCause, signalName } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import {
  FATAL_SIGNALS,
  fourAtATime,
  GATE,
  lineIn,
  MiB,
  meanwhile,
  openGate,
  range,
  SLEEP,
  seq,
} from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, signal, spawnOwned } from "./support/records.ts";
import { waysToStart } from "./support/ways.ts";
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
        // Shells catch or ignore some signals, so the signal goes to cat. The FIFO opens only after the shell has
        // exec'd cat.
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
    name: "exit/by-every-way",
    rules: ["5.1", "5.2"],
    needs: ["protocol"],
    async run(t) {
      const killed = (number: number, name: string) => ({ kind: { value: { number, name, coreDumped: false } } });
      const endings = {
        "exit 0": code(0),
        "echo trouble >&2; exit 143": code(143),
        "kill -TERM $$": killed(15, "SIGTERM"),
        "kill -64 $$": killed(64, ""),
      };
      for (const { name, run } of waysToStart(t)) {
        for (const [script, exit] of Object.entries(endings)) {
          const wanted = { status: Status.EXITED, exit, cause: StopCause.UNSPECIFIED };
          t.like(`"${script}" by ${name}`, (await run(t.sh(script))).record, wanted);
        }
      }
    },
  },
  {
    name: "exit/suspension-is-no-exit",
    rules: ["5.3"],
    async run(t) {
      const waker = "until grep -q '^State:.T' /proc/$$/status; do sleep 0.05; done; sleep 0.1; kill -CONT $$";
      const result = await t.exec(t.sh(`(${waker}) & kill -STOP $$; wait; sleep 0.1; echo on; exit 3`));
      t.like("a program that was stopped and continued", result, {
        status: "exited",
        exit: { code: 3 },
        stdout: "on\n",
      });
    },
  },
  {
    name: "exit/not-an-orphans",
    rules: ["5.3", "5.1"],
    async run(t) {
      const orphans = "( (sleep 0.05; exit 7) & ); (sh -c 'sleep 0.05; kill -KILL $$' &)";
      const result = await t.exec(t.sh(`${orphans}; sleep 0.3; echo own; exit 3`));
      t.like("a program whose orphans ended first", result, { status: "exited", exit: { code: 3 }, stdout: "own\n" });
    },
  },
  {
    name: "exit/many-at-one-moment",
    rules: ["5.1", "5.3"],
    async run(t) {
      // Linux may merge several exits into one SIGCHLD. To exit together, the programs all wait for the end of one
      // FIFO.
      await t.run("mkfifo line; : > waiting");
      const codes = range(1, 3);
      const script = "exec 3< line; echo >> waiting; read -r _ <&3; exit $1";
      const results = meanwhile(Promise.all(codes.map((n) => t.exec(t.sh(script, String(n))))));
      const release = `exec 3> line; until [ $(wc -l < waiting) -eq ${codes.length} ]; do sleep 0.02; done`;
      await t.within("three programs running side by side", t.run(release));
      const exits = (await t.within("the answers of programs that ended together", results)).map(({ exit }) => exit);
      t.equal(
        "the exits",
        exits,
        codes.map((code) => ({ code })),
      );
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
    name: "exit/both-streams-lie-before-the-exit",
    rules: ["5.4"],
    needs: ["protocol"],
    async run(t) {
      // Each burst fits in its pipe, so the program can be gone before the backend has read a byte of it.
      const burst = seq(5000);
      const total = BigInt(2 * burst.length);
      await t.run("seq 5000 > burst");
      const scripts = ["cat burst; exec cat burst >&2", "cat burst >&2; exec cat burst"];
      const starts = waysToStart(t).flatMap((way) => [...scripts, ...scripts].map((script) => ({ ...way, script })));
      await fourAtATime(starts, async ({ name, run, script }) => {
        const wanted = { stdout: burst, stderr: burst, record: { exitCursor: total, outputBytes: total } };
        t.like(`"${script}" by ${name}`, await run(t.sh(script)), wanted);
      });
    },
  },
  {
    name: "exit/output-is-complete-though-a-child-holds-it",
    rules: ["5.4", "5.5"],
    needs: ["exec"],
    async run(t) {
      const burst = seq(5000);
      await t.run("seq 5000 > burst");
      await fourAtATime(["", " >&2", "", " >&2"], async (redirection) => {
        const reader = await start(t, t.sh(`${SLEEP} & exec cat burst${redirection}`));
        await reader.until("an exit while a child holds the output", () => reader.exit);
        t.bytes("the output before the exit event", redirection ? reader.stderr : reader.stdout, burst);
        t.like("the exit event", reader.exit, { cursor: BigInt(burst.length) });
      });
    },
  },
  {
    name: "exit/log-is-complete-at-the-exit",
    rules: ["5.4", "5.5"],
    needs: ["exec"],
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
    rules: ["5.4", "5.5", "8.17"],
    needs: ["exec"],
    async run(t) {
      const program = writer(t, t.limits.windowBytes + 4 * MiB);
      const { id, ownerKey } = await spawnOwned(t, program.command);
      const written = await program.stalled();
      const kill = { case: "name", value: "KILL" } as const;
      await t.process.signal({ id, signal: kill, scope: SignalScope.PROCESS_GROUP });
      const record = await finalRecord(t, id);
      t.like("the record", record, { exit: signal(9), truncated: false });
      t.between("exit_cursor, against what was written", record.exitCursor ?? -1, written, Infinity);
      const reader = await follow(t, id, { ownerKey, ackMode: AckMode.MANUAL });
      await reader.finish();
      t.bytes("the output", reader.stdout, program.output.subarray(0, Number(record.outputBytes)));
    },
  },
  {
    name: "exit/last-words-behind-a-full-window",
    rules: ["5.4", "5.5", "8.17"],
    needs: ["exec"],
    async run(t) {
      // The child fills the window, so the program's last line stays in its pipe, and the child also keeps that pipe
      // open. Only the exit can make the backend read that line.
      const program = writer(t, t.limits.windowBytes + MiB);
      for (const [stream, last, other] of [
        ["stdout", 1, 2],
        ["stderr", 2, 1],
      ] as const) {
        await t.run("rm -f progress");
        const { id } = await spawnOwned(
          t,
          t.sh(`(${program.script}) 3>&${last} >&${other} & ${GATE}; echo last >&${last}`),
        );
        await program.stalled();
        await openGate(t);
        await recordWhen(t, "an exit while the window is full", id, ({ exit }) => exit);
        const observer = await follow(t, id);
        await observer.until("the exit", () => observer.exit);
        t.bytes(`${stream} before the exit event`, observer[stream], "last\n");
        await t.process.cancel({ id, killGraceMs: 0 });
      }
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
    name: "exit/one-stream-closes-first",
    rules: ["5.5"],
    async run(t) {
      // A backend that gives up on the other stream may still take one last read from it.
      const [out, err] = await Promise.all([
        t.exec(t.sh("exec 2>&-; sleep 0.3; echo late; sleep 0.3; echo later; exit 3")),
        t.exec(t.sh("exec >&-; sleep 0.3; echo late >&2; sleep 0.3; echo later >&2; exit 3")),
      ]);
      t.like("with stderr closed", out, { exit: { code: 3 }, stdout: "late\nlater\n" });
      t.like("with stdout closed", err, { exit: { code: 3 }, stderr: "late\nlater\n" });
    },
  },
  {
    name: "exit/active-after-closing-output",
    rules: ["5.5", "5.3"],
    needs: ["exec"],
    async run(t) {
      const reader = await start(t, t.sh(`exec <&- >&- 2>&-; echo yes > closed; ${GATE}; exit 3`));
      await lineIn(t, "closed");
      await t.sleep(300);
      const active = { status: Status.RUNNING, exit: undefined, exitCursor: undefined, finishedAt: undefined };
      t.like("the record of a program that has closed its output", await recordOf(t, reader.id), active);
      await openGate(t);
      t.like("the final record", await reader.finish(), { status: Status.EXITED, exit: code(3) });
    },
  },
];
