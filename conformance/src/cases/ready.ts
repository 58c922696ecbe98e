// Checks WaitUntilReady, which waits for a sign that a program is ready: a text or pattern in its output, or a
// listening port or socket. While the program runs, a listener that was there before it must not count.
import type { Case } from "../case.ts";
import { crash } from "./support/crash.ts";
import { GATE, KiB, meanwhile, openGate, SLEEP } from "./support/programs.ts";
import { NOT_YET, pattern, port, printed, readyCase, type Sign, spawnServer, text, wait } from "./support/ready.ts";
import { code, finalRecord, recordOf, spawnDetached, spawnOwned } from "./support/records.ts";
import { SERVE, unusedPort } from "./support/server.ts";

export const readiness: Case[] = [
  readyCase("line", ["27.1", "27.2"], async (t) => {
    const id = await spawnDetached(t, t.sh(`echo starting; ${GATE}; echo 'on port 8080 (a.b)' >&2; ${SLEEP}`));
    await printed(t, id, 9);
    t.like("too early", await wait(t, id, text("port"), { waitMs: 0 }), { ...NOT_YET, lastOutput: "starting\n" });
    const waiting = meanwhile(wait(t, id, pattern("(?i)^ON port \\d+")));
    await openGate(t);
    const ready = { ready: true, ended: false, line: "on port 8080 (a.b)", lastOutput: "", record: { id } };
    t.like("a pattern", await waiting, ready);
    t.like("a text that was printed before the call", await wait(t, id, text("0 (a.b")), ready);
    t.like("a text is no pattern", await wait(t, id, text("p.rt"), { waitMs: 0 }), NOT_YET);
  }),
  readyCase("line-ends-and-colours", ["27.2"], async (t) => {
    const output = String.raw`one\r\n10%%\r20%%\r\033[1;32mgr\303\274n\033[0m \033]8;;http://x\033\\link\033]8;;\007\n\377bad\n`;
    const id = await spawnDetached(t, t.sh(`printf '${output}'`));
    for (const line of ["one", "10%", "20%", "grün link", "\ufffdbad"])
      t.like(`the line ${line}`, await wait(t, id, pattern(`^${line}$`)), { ready: true, line });
    t.like("an empty line", await wait(t, id, pattern("^$")), { ready: false, ended: true });
  }),
  readyCase("split-writes", ["27.2", "27.4"], async (t) => {
    const script = String.raw`printf 'caf\303'; echo noise >&2; ${GATE}; printf '\251 is open\n'; ${SLEEP}`;
    const id = await spawnDetached(t, t.sh(script));
    await printed(t, id, 10);
    const sign = pattern("^café is open$");
    const first = await wait(t, id, sign, { waitMs: 20 });
    t.like("half of the line", first, NOT_YET);
    await openGate(t);
    t.like("the next call", await wait(t, id, sign, { cursor: first.cursor }), { ready: true, line: "café is open" });
  }),
  readyCase("next-match", ["27.4"], async (t) => {
    const id = await spawnDetached(t, t.sh("echo built 1; echo other; echo built 2"));
    const first = await wait(t, id, text("built"));
    const second = await wait(t, id, text("built"), { cursor: first.cursor });
    t.equal("the lines", [first.line, second.line], ["built 1", "built 2"]);
    t.like("a third", await wait(t, id, text("built"), { cursor: second.cursor }), { ready: false, ended: true });
    await t.rejects("a cursor past the log", wait(t, id, text("built"), { cursor: 1000n }), "INTERRUPTED");
  }),
  readyCase("prompt", ["27.3"], async (t) => {
    const id = await spawnDetached(t, t.sh("printf 'db> '; while :; do echo tick >&2; sleep 0.02; done"));
    t.like("beside a stream that never pauses", await wait(t, id, pattern("> $")), { ready: true, line: "db> " });
    t.like("with no time to wait", await wait(t, id, text("db>"), { waitMs: 0 }), { ready: true });
    const dots = await spawnDetached(t, t.sh("printf up; while :; do printf .; sleep 0.02; done"));
    t.like("a line that keeps growing", await wait(t, dots, text("up.")), { ready: true });
  }),
  readyCase("long-line", ["27.3"], async (t) => {
    const filler = (bytes: number) => `head -c ${bytes} /dev/zero | tr '\\0' x`;
    const id = await spawnDetached(
      t,
      t.sh(`printf a; ${filler(8 * KiB - 4)}; printf needle; ${filler(99 * KiB)}; echo z`),
    );
    t.match("the part that holds the text", (await wait(t, id, text("needle"))).line, /xneedlex/);
    t.like("anchors inside the line", await wait(t, id, pattern("^x|x$")), { ready: false, ended: true });
  }),
  readyCase("ended", ["27.5"], async (t) => {
    const id = await spawnDetached(t, t.sh(`${SLEEP} & seq 1 3000; ${GATE}; printf 'no such module' >&2; exit 3`));
    await printed(t, id, 13_893);
    const waiting = meanwhile(wait(t, id, text("listening")));
    await openGate(t);
    const answer = await waiting;
    t.like("though a child holds the output", answer, { ready: false, ended: true, record: { exit: code(3) } });
    t.match("the last output", answer.lastOutput, /\n3000\nno such module$/);
    t.between("its length", answer.lastOutput.length, 1 * KiB, 4 * KiB);
    t.like("its last words", await wait(t, id, text("no such")), { ready: true, ended: false, line: "no such module" });

    const failed = t.id();
    await t.rejects("a start", t.process.spawn({ id: failed, command: `${t.dir}/none` }), "START_FAILED");
    t.like("a program that never started", await wait(t, failed, text("x")), { ready: false, ended: true });
  }),
  readyCase("daemon", ["27.5"], async (t) => {
    const id = t.id();
    await t.process.exec({ ...t.sh(`{ ${GATE}; echo up; } &`), id });
    t.like("while what it left runs", await wait(t, id, text("up"), { waitMs: 20 }), NOT_YET);
    const never = meanwhile(wait(t, id, text("never")));
    await openGate(t);
    t.like("a line of its child", await wait(t, id, text("up")), { ready: true, line: "up" });
    t.like("once that has ended too", await never, { ready: false, ended: true });
  }),
  readyCase(
    "terminal",
    ["27.1", "27.2"],
    async (t) => {
      const id = await spawnDetached(t, {
        ...t.sh(`echo hello; ${SLEEP}`),
        terminal: { cols: 80, rows: 24 },
      });
      t.like("the answer", await wait(t, id, pattern("^hello$")), { ready: true, line: "hello" });
    },
    ["terminal"],
  ),
  readyCase("observer", ["27.6"], async (t) => {
    const { id } = await spawnOwned(t, t.sh(`echo up; ${SLEEP}`));
    t.like("the answer", await wait(t, id, text("up")), { ready: true });
    t.like("the record", await recordOf(t, id), { acknowledged: 0n, attached: true, ownerEpoch: 1 });

    const short = await spawnDetached(t, { ...t.sh("echo lost; seq 1 50000"), retainBytes: 1024n });
    const { retainedFrom } = await finalRecord(t, short);
    const unsearched = { ready: false, ended: true, unsearchedBytes: retainedFrom };
    t.like("a line that is no longer kept", await wait(t, short, text("lost")), unsearched);
  }),
  readyCase("refusals", ["27.7"], async (t) => {
    const id = await spawnDetached(t, t.sh(`head -c 5000 /dev/zero | tr '\\0' a; echo !`));
    const wrong = [text(""), text("a\nb"), text("x".repeat(1025)), pattern(""), pattern("("), pattern("a(?=b)")];
    for (const sign of [...wrong, pattern("(a)\\1")]) {
      const refusal = { code: "INVALID_ARGUMENT", field: sign.case } as const;
      await t.rejects(JSON.stringify(sign).slice(0, 60), wait(t, id, sign), refusal);
    }
    // How large a pattern may be is the backend's choice.
    const huge = wait(t, id, pattern(`(${"ab".repeat(400)}){1000}`));
    await huge.then(
      (answer) => t.like("a huge pattern", answer, { ready: false, ended: true }),
      () => t.rejects("a huge pattern", huge, { code: "INVALID_ARGUMENT", field: "pattern" }),
    );
    await t.rejects("no sign", t.process.waitUntilReady({ id }), "INVALID_ARGUMENT");
    await t.rejects("an unknown id", wait(t, t.id(), text("x")), "NOT_FOUND");
    t.like("a pattern that would backtrack for ever", await wait(t, id, pattern("^(a+)+$")), { ended: true });
  }),
  readyCase(
    "port",
    ["27.8"],
    async (t) => {
      const [number, path] = [unusedPort(), `${t.dir}/socket`];
      const id = await spawnServer(t, `${GATE}; ${SERVE}`, number);
      t.like("too early", await wait(t, id, port(number), { waitMs: 30 }), NOT_YET);
      const waiting = meanwhile(wait(t, id, port(number)));
      await openGate(t);
      t.like("a port", await waiting, { ready: true, ended: false });
      const address = { host: "127.0.0.1", port: number };
      t.like("an address", await wait(t, id, { case: "address", value: address }), { ready: true });
      const onPath = await spawnServer(t, SERVE, path);
      t.like("a socket", await wait(t, onPath, { case: "socketPath", value: path }), { ready: true });
      await t.rejects("port 0", wait(t, id, port(0)), "INVALID_ARGUMENT");
    },
    ["tunnel"],
  ),
  readyCase(
    "old-listener",
    ["27.5", "27.9"],
    async (t) => {
      for (const address of [unusedPort(), `${t.dir}/socket`]) {
        const sign: Sign = typeof address === "number" ? port(address) : { case: "socketPath", value: address };
        const old = await spawnServer(t, SERVE, address);
        t.like("the first server", await wait(t, old, sign), { ready: true });
        const second = await spawnServer(t, `${GATE}; ${SERVE}`, address);
        for (const time of ["first", "second"])
          t.like(`the next server, the ${time} time`, await wait(t, second, sign, { waitMs: 30 }), NOT_YET);
        await openGate(t);
        const failed = { ready: false, ended: true, record: { exit: code(98) }, lastOutput: "the address is in use\n" };
        t.like("once it has tried to listen", await wait(t, second, sign), failed);
        const starter = await spawnDetached(t, t.sh("echo it runs already"));
        t.like("a program that ends with code 0", await wait(t, starter, sign), { ready: true });
      }
    },
    ["tunnel"],
  ),
  readyCase(
    "old-listener-replaced",
    ["27.9"],
    async (t) => {
      const path = `${t.dir}/socket`;
      const sign: Sign = { case: "socketPath", value: path };
      await wait(t, await spawnServer(t, SERVE, path), sign);
      const id = await spawnServer(t, `${GATE}; rm "$1"; ${SERVE}`, path);
      const waiting = meanwhile(wait(t, id, sign));
      t.like("before", await wait(t, id, sign, { waitMs: 30 }), NOT_YET);
      await openGate(t);
      t.like("after", await waiting, { ready: true });
    },
    ["tunnel"],
  ),
  {
    ...readyCase(
      "after-a-crash",
      ["27.4"],
      async (t) => {
        const id = await spawnDetached(t, t.sh(`printf lis; ${GATE}; echo tening; ${SLEEP}`));
        await printed(t, id, 3);
        const { cursor } = await wait(t, id, text("listening"), { waitMs: 0 });
        await crash(t);
        await openGate(t);
        t.like("the answer", await wait(t, id, text("listening"), { cursor }), { ready: true, line: "listening" });
      },
      ["outlive", "stats"],
    ),
    exclusive: true,
  },
];
