// Checks a terminal's size and lifetime in harder situations than terminal.ts: repeated resizes, hang-ups, several
// terminals at once, and lost connections.
import { Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { casesIn } from "../case.ts";
import { refused } from "./support/errors.ts";
import { GATE, IDLE, lineIn, openGate, SLEEP } from "./support/programs.ts";
import { attach, follow, OWNER, start, starting } from "./support/reader.ts";
import { code, finalRecord, recordOf, signal, spawnDetached, spawnOwned } from "./support/records.ts";
import { account } from "./support/users.ts";

const terminal = { cols: 113, rows: 37 };
const ENTER = Buffer.from("\n");

/** Prints the terminal's size for each line that it reads. */
const SIZES = "while read -r _; do stty size; done";

const terminalCase = casesIn("terminal", ["protocol", "terminal"]);

export const terminalControl: Case[] = [
  terminalCase("by-spawn", ["12.1", "12.2"], async (t) => {
    const command = t.sh('stty size; printf %s "$TERM" > /dev/tty');
    const { id } = await spawnOwned(t, { ...command, terminal: { ...terminal, term: "vt100" } });
    const reader = await follow(t, id, { ownerKey: OWNER });
    t.like("the final record", await reader.finish(), { exit: code(0), terminal });
    t.bytes("the size and TERM", reader.stdout, "37 113\r\nvt100");
  }),
  terminalCase(
    "by-attach",
    ["12.1", "12.3", "12.5"],
    async (t) => {
      const open = starting(t, { ...t.sh(`stty size; read -r _; stty size; exec ${SLEEP}`), terminal });
      const { reader, send } = await attach(t, { case: "open", value: open });
      await reader.untilText("37 113\r\n");
      send({ case: "resize", value: { cols: 90, rows: 30 } });
      await t.until("the new size in the record", async () => (await recordOf(t, reader.id)).terminal?.cols === 90);
      send({ case: "input", value: { data: ENTER } });
      await reader.untilText("30 90\r\n");
      send({ case: "input", value: { hangUp: true } });
      t.like("the final record", await t.within("the end after hang_up", reader.finish()), { exit: signal(1) });
    },
    ["attach"],
  ),
  terminalCase("resize-again", ["12.3"], async (t) => {
    const reader = await start(t, { ...t.sh(SIZES), terminal });
    const { id, owner } = reader;
    const resize = async (size: typeof terminal): Promise<void> => {
      await t.process.resize({ ...owner, ...size });
      t.like("the record after a Resize", await recordOf(t, id), { terminal: size });
    };
    // BusyBox's stty does not print the extremes, so only the record shows those.
    await resize({ cols: 65_535, rows: 1 });
    await resize({ cols: 1, rows: 65_535 });
    // The second changes only the rows, and the third is the size that the terminal began with.
    for (const size of [{ cols: 1000, rows: 2 }, { cols: 1000, rows: 300 }, terminal]) {
      await resize(size);
      await t.process.writeInput({ ...owner, data: ENTER });
      await reader.untilText(`\n${size.rows} ${size.cols}\r\n`);
    }
    await refused(t, "a Resize to no rows", t.process.resize({ ...owner, cols: 5, rows: 0 }), /rows/);
    await refused(t, "a Resize to 65,537 columns", t.process.resize({ ...owner, cols: 65_537, rows: 5 }), /cols/);
    t.like("the record after the refusals", await recordOf(t, id), { terminal });
  }),
  terminalCase("resize-reaches-the-foreground-job", ["12.1", "12.3"], async (t) => {
    const job = `trap "stty size; exit" WINCH; echo ready; ${IDLE}`;
    const reader = await start(t, { ...t.sh('set -m; sh -c "$1"; :', job), terminal });
    await reader.untilText("ready\r\n");
    await t.process.resize({ ...reader.owner, cols: 90, rows: 30 });
    // The job has a process group of its own, so only the kernel's SIGWINCH reaches it.
    await reader.untilText("30 90\r\n");
  }),
  terminalCase("two-at-once", ["12.3", "12.5", "3.13"], async (t) => {
    const first = await start(t, { command: "sleep", args: ["600"], cwd: t.dir, terminal });
    // If either of these inherited the first terminal's master, closing the master would send no SIGHUP.
    const second = await start(t, { ...t.sh("read -r _; stty size"), terminal });
    await spawnOwned(t, t.sh(`exec ${SLEEP}`));
    await t.process.resize({ ...first.owner, cols: 90, rows: 30 });
    await t.process.writeInput({ ...first.owner, hangUp: true });
    t.like("the first's final record", await t.within("the first's end", first.finish()), { exit: signal(1) });
    await t.process.writeInput({ ...second.owner, data: ENTER });
    t.like("the second's final record", await second.finish(), { exit: code(0), terminal });
    t.bytes("the second's output", second.stdout, "\r\n37 113\r\n");
  }),
  terminalCase("hang-up-is-no-stop", ["12.5"], async (t) => {
    const script = `trap "" HUP; echo ready; ${GATE}; (echo late) && echo open > outcome || echo closed > outcome; exit 7`;
    const reader = await start(t, { ...t.sh(script), terminal, killGraceMs: 0 });
    await reader.untilText("ready\r\n");
    await t.process.writeInput({ ...reader.owner, hangUp: true });
    await t.process.resize({ ...reader.owner, cols: 1, rows: 1 });
    await t.sleep(t.patience(100));
    t.like("the record of a program that ignores SIGHUP", await recordOf(t, reader.id), { status: Status.RUNNING });
    await openGate(t);
    t.like("the final record", await reader.finish(), { status: Status.EXITED, exit: code(7) });
    t.equal("the terminal, as a later write found it", await lineIn(t, "outcome"), "closed");
    t.bytes("the output", reader.stdout, "ready\r\n");
  }),
  terminalCase("hang-up-by-another", ["12.5", "10.2"], async (t) => {
    const reader = await start(t, { ...t.sh("read -r _; exit 4"), terminal });
    const hangUp = t.process.writeInput({ id: reader.id, ownerKey: "another", hangUp: true });
    await t.rejects("a hang_up with another key", hangUp, "ALREADY_ATTACHED");
    await t.process.writeInput({ ...reader.owner, data: ENTER });
    t.like("the final record", await reader.finish(), { exit: code(4) });
  }),
  terminalCase("opened-again", ["12.1", "12.4"], async (t) => {
    // While no process has the terminal open, reading its master fails with EIO. A backend must not mistake that for
    // the end.
    const script = `echo first; exec < /dev/null > /dev/null 2>&1; ${GATE}; printf last > /dev/tty`;
    const reader = await start(t, { ...t.sh(script), terminal });
    await reader.untilText("first\r\n");
    await t.sleep(t.patience(100));
    await openGate(t);
    t.like("the final record", await reader.finish(), { exit: code(0) });
    t.bytes("the output", reader.stdout, "first\r\nlast");
  }),
  terminalCase("last-bytes-before-a-signal", ["12.4"], async (t) => {
    const reader = await start(t, { ...t.sh("printf 'half of a character: \\303'; kill -KILL $$"), terminal });
    t.like("the final record", await reader.finish(), { exit: signal(9) });
    t.bytes("the output", reader.stdout, Buffer.from("half of a character: \xc3", "latin1"));
  }),
  terminalCase(
    "login-shell-of-a-user",
    ["12.6", "13.1"],
    async (t) => {
      const { name: user, shell } = await account(t);
      // Some accounts have a program such as /sbin/halt for a shell.
      if (!/\/(\w*sh|nologin|false)$/.test(shell)) t.unsupported(`the login shell of ${user} is ${shell}`);
      const starts = start(t, { terminal, user, cwd: t.dir, env: { HOME: t.dir } });
      if (await t.run('[ -x "$1" ] || echo missing', shell)) await t.rejects(shell, starts, "START_FAILED");
      else t.like("the record", (await starts).record, { command: shell });
    },
    ["user"],
  ),
  terminalCase(
    "with-a-script",
    ["12.6", "3.10"],
    async (t) => {
      const reader = await start(t, { script: Buffer.from("stty size; exit 5"), cwd: t.dir, terminal });
      t.like("the final record", await t.within("the script's end", reader.finish()), { exit: code(5) });
      t.bytes("the output", reader.stdout, "37 113\r\n");
    },
    ["script"],
  ),
  terminalCase(
    "goes-on-while-detached",
    ["12.7"],
    async (t) => {
      // It prints more than the kernel holds for a terminal that nobody reads.
      const id = await spawnDetached(t, { ...t.sh("printf %100000s x; stty size"), terminal });
      t.like("the final record", await finalRecord(t, id), { exit: code(0) });
      const reader = await follow(t, id);
      await reader.finish();
      t.bytes("the history", reader.stdout, `${"x".padStart(100_000)}37 113\r\n`);
    },
    ["detach"],
  ),
  terminalCase(
    "outlasts-its-connection",
    ["12.7"],
    async (t) => {
      const connection = t.connect();
      const first = await start(t, { ...t.sh("read -r _; stty size"), terminal }, {}, connection.process);
      await t.process.resize({ ...first.owner, cols: 90, rows: 30 });
      connection.close();
      await t.sleep(t.patience(100));
      const second = await follow(t, first.id, { ownerKey: OWNER });
      await t.process.writeInput({ ...first.owner, data: ENTER });
      t.like("the final record", await second.finish(), { exit: code(0) });
      t.bytes("the size that it kept", second.stdout, "\r\n30 90\r\n");
    },
    ["resume", "detach"],
  ),
];
