// Checks the basics of executions with a pseudo-terminal: job control, size, exact bytes, hanging up, and the login
// shell.
import { AckMode, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { refused } from "./support/errors.ts";
import { ALL_BYTES, IDLE, MiB, SLEEP, seq } from "./support/programs.ts";
import { follow, type Start, start } from "./support/reader.ts";
import { code, recordOf, signal } from "./support/records.ts";
import { writer } from "./support/writer.ts";

const terminal = { cols: 113, rows: 37 };

export const terminals: Case[] = [
  {
    name: "terminal/is-controlling",
    rules: ["12.1"],
    needs: ["terminal"],
    async run(t) {
      const script = "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && echo tty > /dev/tty; echo error >&2; ls -1 /proc/$$/fd | cat";
      const result = await (await t.spawn({ ...t.sh(script), terminal })).finish();
      t.like("the result", result, { exit: { code: 0 }, stderr: "" });
      t.match("the output", result.stdout, /^tty\r\nerror\r\n0\r\n1\r\n2\r\n/);
    },
  },
  {
    name: "terminal/control-c",
    rules: ["12.1"],
    needs: ["terminal"],
    async run(t) {
      const running = await t.spawn({ command: "sleep", args: ["600"], cwd: t.dir, terminal });
      await running.write("\x03");
      t.like("the result", await running.finish(), { status: "exited", exit: { signal: 2 } });
    },
  },
  {
    name: "terminal/erases-a-whole-character",
    rules: ["12.1"],
    needs: ["terminal", "protocol"],
    async run(t) {
      const running = await t.spawn({ ...t.sh('read -r line; printf %s "$line" > typed'), terminal });
      await running.write("aé\x7f\n");
      await running.finish();
      t.equal("the count of bytes in the line", Number(await t.run("wc -c < typed")), 1);
    },
  },
  {
    name: "terminal/job-control",
    rules: ["12.1"],
    needs: ["terminal"],
    async run(t) {
      const running = await t.spawn({ ...t.sh('set -m; cat; echo "stopped $?"; fg; echo "ended $?"'), terminal });
      await running.write("a\n");
      await running.readUntil("a\r\na\r\n");
      await running.write("\x1a");
      await running.readUntil("stopped 148");
      await running.write("\x04");
      t.match("the output", (await running.finish()).stdout, /ended 0\r\n$/);
    },
  },
  {
    name: "terminal/size-from-the-start",
    rules: ["12.2"],
    needs: ["terminal"],
    async run(t) {
      const result = await (await t.spawn({ command: "stty", args: ["size"], terminal })).finish();
      t.like("the result", result, { stdout: "37 113\r\n", record: { terminal } });
    },
  },
  {
    name: "terminal/defaults",
    rules: ["12.2"],
    needs: ["terminal"],
    async run(t) {
      const starts: [Start, string][] = [
        [{ terminal: {} }, "24 80\r\nxterm-256color"],
        [{ terminal: { term: "vt100", cols: 1000 } }, "24 1000\r\nvt100"],
        [{ terminal: { term: "vt100", rows: 300 }, env: { TERM: "dumb" } }, "300 80\r\ndumb"],
      ];
      for (const [fields, wanted] of starts) {
        const reader = await start(t, { ...t.sh('stty size; printf %s "$TERM"'), ...fields });
        await reader.finish();
        t.bytes(`the size and TERM for ${JSON.stringify(fields)}`, reader.stdout, wanted);
      }
      await refused(t, "no columns", start(t, { command: "true", terminal: { cols: 0 } }), /cols|terminal/);
      await refused(t, "too many rows", start(t, { command: "true", terminal: { rows: 65_536 } }), /rows|terminal/);
    },
  },
  {
    name: "terminal/resize",
    rules: ["12.3", "10.2"],
    needs: ["terminal"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`trap "stty size; exit" WINCH; echo ready; ${IDLE}`), terminal });
      const { id, owner } = reader;
      await reader.untilText("ready\r\n");
      await t.rejects("another's Resize", t.process.resize({ id, cols: 1, rows: 1 }), "ALREADY_ATTACHED");
      await refused(t, "a Resize to nothing", t.process.resize({ ...owner, cols: 0, rows: 1 }), /cols/);
      const size = { cols: 132, rows: 50 };
      await t.process.resize({ ...owner, ...size });
      await t.within("SIGWINCH", reader.finish());
      t.bytes("the output", reader.stdout, "ready\r\n50 132\r\n");
      await t.process.resize({ ...owner, cols: 1, rows: 1 });
      t.like("the record after a Resize past the end", await recordOf(t, id), { terminal: size });
    },
  },
  {
    name: "terminal/every-byte-value",
    rules: ["12.4"],
    needs: ["terminal"],
    async run(t) {
      const data = Buffer.concat(Array(100).fill(ALL_BYTES));
      const running = await t.spawn({
        ...t.sh(`stty raw -echo -iexten; echo ready; head -c ${data.length}`),
        terminal,
      });
      await running.readUntil("ready\n");
      const [result] = await Promise.all([running.finish(), running.write(data)]);
      t.bytes("the output", result.stdout, Buffer.concat([Buffer.from("ready\n"), data]));
    },
  },
  {
    name: "terminal/last-bytes",
    rules: ["12.4", "5.4"],
    needs: ["terminal"],
    async run(t) {
      const stdout = seq(5000).toString().replaceAll("\n", "\r\n");
      for (let turn = 0; turn < 5; turn++) {
        const reader = await start(t, { command: "seq", args: ["1", "5000"], terminal });
        t.like("the final record", await reader.finish(), { exit: code(0), exitCursor: BigInt(stdout.length) });
        t.bytes("the output", reader.stdout, stdout);
      }
    },
  },
  {
    name: "terminal/stalled-owner-loses-nothing",
    rules: ["12.4", "8.5"],
    needs: ["terminal"],
    timeoutMs: 60_000,
    async run(t) {
      const program = writer(t, t.limits.windowBytes + MiB);
      const command = t.sh(`stty raw; ${program.script}`);
      const reader = await start(t, { ...command, terminal }, { ackMode: AckMode.MANUAL });
      t.between("the bytes written with no Ack", await program.stalled(), 0, t.limits.windowBytes + MiB / 2);
      const resumed = await follow(t, reader.id, { ownerKey: reader.owner.ownerKey });
      await resumed.finish();
      t.bytes("the output", resumed.stdout, program.output);
    },
  },
  {
    name: "terminal/hang-up",
    rules: ["12.5"],
    needs: ["terminal"],
    async run(t) {
      const reader = await start(t, { command: "sleep", args: ["600"], cwd: t.dir, terminal });
      await t.process.writeInput({ ...reader.owner, hangUp: true });
      t.like("the final record", await t.within("the end", reader.finish()), {
        status: Status.EXITED,
        exit: signal(1),
      });
      await t.process.writeInput({ ...reader.owner, hangUp: true });
    },
  },
  {
    name: "terminal/end-of-input-is-not-told",
    rules: ["12.5"],
    needs: ["terminal"],
    async run(t) {
      const reader = await start(t, { ...t.sh("exec cat"), terminal });
      await t.process.writeInput({ ...reader.owner, data: Buffer.from("a\n"), eof: true });
      await reader.untilText("a\r\na\r\n");
      await t.sleep(200);
      t.like("the record", await recordOf(t, reader.id), { status: Status.RUNNING, exit: undefined });
    },
  },
  {
    name: "terminal/leaves-children",
    rules: ["5.7"],
    needs: ["terminal"],
    async run(t) {
      const running = await t.spawn({ ...t.sh(`trap "" HUP; ${SLEEP} & echo up`), terminal });
      const result = await t.within("the end while a child holds the terminal", running.finish());
      t.like("the result", result, { exit: { code: 0 }, stdout: "up\r\n", record: { hasSurvivors: true } });
    },
  },
  {
    name: "terminal/login-shell",
    rules: ["12.6"],
    needs: ["terminal"],
    async run(t) {
      const uid = (await t.run("id -u")).trim();
      const entries = (await t.run("cat /etc/passwd || :")).split("\n").map((line) => line.split(":"));
      const shell = entries.find((entry) => entry[2] === uid)?.[6] || "/bin/sh";
      if (!shell.endsWith("sh")) t.unsupported(`the user's login shell is ${shell}`);
      // The shell must leave the user's own history file alone.
      const reader = await start(t, { terminal, cwd: t.dir, env: { HOME: t.dir } });
      t.like("the record", reader.record, { command: shell });
      await t.process.writeInput({ ...reader.owner, data: Buffer.from("unset HISTFILE; exit 3\n") });
      t.like("the final record", await reader.finish(), { exit: code(3) });
    },
  },
  {
    name: "terminal/reattach",
    rules: ["12.7"],
    needs: ["terminal", "detach"],
    async run(t) {
      const first = await start(t, { ...t.sh("echo before; read x; stty size; exit 4"), terminal });
      await first.untilText("before\r\n");
      await t.process.ack({ ...first.owner, cursor: first.cursor, detach: true });
      first.close();
      const owner = { id: first.id, ownerKey: "second-owner" };
      const second = await follow(t, owner.id, { ownerKey: owner.ownerKey });
      await t.process.resize({ ...owner, cols: 90, rows: 30 });
      await t.process.writeInput({ ...owner, data: Buffer.from("x\n") });
      t.like("the final record", await second.finish(), { exit: code(4) });
      t.bytes("the history and what followed", second.stdout, "before\r\nx\r\n30 90\r\n");
    },
  },
];
