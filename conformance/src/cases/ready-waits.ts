// Checks when WaitUntilReady returns: at its time limit, or once the awaited sign can no longer appear. Waiting must
// not affect the execution or other callers.
import { Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { GATE, IDLE, lineIn, meanwhile, openGate, SLEEP } from "./support/programs.ts";
import { NEVER, NOT_YET, printed, readyCase, socketPath, spawnServer, text, wait } from "./support/ready.ts";
import { code, recordOf, signal, spawnDetached } from "./support/records.ts";
import { SERVE } from "./support/server.ts";

export const readyWaits: Case[] = [
  readyCase("waits-its-time", ["27.1", "27.5"], async (t) => {
    const id = await spawnDetached(t, t.sh(`echo out; exec >&- 2>&-; ${SLEEP}`));
    await printed(t, id, 4);
    const [waitMs, began] = [150, performance.now()];
    const wanted = { ...NOT_YET, line: "", lastOutput: "out\n", record: { id, status: Status.RUNNING } };
    t.like("a program that has closed its output", await wait(t, id, text("up"), { waitMs }), wanted);
    // The two clocks may differ a little.
    t.between("the time until the answer", performance.now() - began, waitMs * 0.9, Infinity);
  }),
  readyCase("ends-under-endless-output", ["27.1"], async (t) => {
    const id = await spawnDetached(t, t.sh("while :; do echo tick; sleep 0.01; done"));
    t.like("the answer", await t.within("the answer", wait(t, id, text("up"), { waitMs: 100 })), NOT_YET);
  }),
  readyCase("several-callers-on-an-exec", ["27.1", "27.6"], async (t) => {
    const id = t.id();
    const script = `echo now > began; ${GATE}; echo one; echo two >&2; until [ -e go ]; do sleep 0.02; done`;
    const result = meanwhile(t.process.exec({ ...t.sh(script), id }));
    await lineIn(t, "began");
    const leaving = new AbortController();
    meanwhile(t.process.waitUntilReady({ id, sign: text("one") }, { signal: leaving.signal }));
    const lines = ["one", "two", "one"];
    const answers = meanwhile(Promise.all(lines.map((line) => wait(t, id, text(line)))));
    await recordOf(t, id);
    leaving.abort();
    await openGate(t);
    const wanted = lines.map((line) => ({ ready: true, line, record: { status: Status.RUNNING } }));
    t.like("the answers of those who stayed", await answers, wanted);
    await t.run(": > go");
    t.like("the Exec's result", await result, { stdout: "one\n", stderr: "two\n", record: { exit: code(0) } });
  }),
  readyCase("every-bad-ending", ["27.5"], async (t) => {
    const killed = await spawnDetached(t, t.sh(`${SLEEP} & kill -KILL $$`));
    t.like("a signal", await wait(t, killed, text("up")), { ...NEVER, record: { exit: signal(9) } });
    const late = await spawnDetached(t, { ...t.sh(SLEEP), timeoutMs: 50 });
    t.like("a deadline", await wait(t, late, text("up")), NEVER);
    const obliging = await spawnDetached(t, t.sh(`trap "exit 0" TERM; echo started; ${IDLE}`));
    await printed(t, obliging, 8);
    const waiting = meanwhile(wait(t, obliging, text("up")));
    await t.process.cancel({ id: obliging });
    t.like("a Cancel, and then code 0", await waiting, NEVER);
    const barred = t.id();
    await t.process.cancel({ id: barred });
    t.like("a Cancel before the start", await wait(t, barred, text("up")), { ...NEVER, record: { id: barred } });
  }),
  readyCase("a-silent-daemon", ["27.5"], async (t) => {
    const id = t.id();
    await t.process.exec({ ...t.sh(`{ ${GATE}; } > /dev/null 2>&1 &`), id });
    t.like("while a child lives that holds no output", await wait(t, id, text("up"), { waitMs: 20 }), NOT_YET);
    const waiting = meanwhile(wait(t, id, text("up")));
    await openGate(t);
    t.like("once it has ended", await waiting, NEVER);
  }),
  readyCase(
    "with-no-record",
    ["27.1", "4.6", "4.7"],
    async (t) => {
      const instanceId = "an-earlier-instance";
      await t.rejects("an id of another instance", wait(t, t.id(), text("up"), { instanceId }), "INTERRUPTED");
      const id = t.id();
      await t.process.exec({ ...t.sh("echo up"), id });
      t.like("a known id, under another instance", await wait(t, id, text("up"), { instanceId }), { ready: true });
      await t.process.release({ id });
      await t.rejects("a released id", wait(t, id, text("up")), "EXPIRED");
    },
    ["records"],
  ),
  readyCase(
    "a-socket-that-never-listens",
    ["27.8", "27.5", "27.1"],
    async (t) => {
      await t.run(": > socket");
      const sign = socketPath(`${t.dir}/socket`);
      const id = await spawnDetached(t, t.sh(`echo trying; ${GATE}`));
      await printed(t, id, 7);
      t.like("a file at the path", await wait(t, id, sign, { waitMs: 20 }), { ...NOT_YET, lastOutput: "trying\n" });
      const waiting = meanwhile(wait(t, id, sign));
      await openGate(t);
      t.like("after code 0", await waiting, { ...NEVER, lastOutput: "trying\n", record: { id } });
    },
    ["tunnel"],
  ),
  readyCase(
    "listeners-that-count",
    ["27.9", "27.5"],
    async (t) => {
      const [ofAnother, ofADaemon] = [`${t.dir}/another`, `${t.dir}/daemon`];
      const asker = await spawnDetached(t, t.sh(SLEEP));
      await spawnServer(t, SERVE, ofAnother);
      t.like("a newer process outside the tree", await wait(t, asker, socketPath(ofAnother)), { ready: true });
      const starter = await spawnServer(t, `{ ${GATE}; exec ${SERVE}; } > /dev/null 2>&1 &`, ofADaemon);
      t.like("before a daemon listens", await wait(t, starter, socketPath(ofADaemon), { waitMs: 30 }), NOT_YET);
      await openGate(t);
      t.like("once it does", await wait(t, starter, socketPath(ofADaemon)), { ready: true, ended: false });
    },
    ["tunnel"],
  ),
];
