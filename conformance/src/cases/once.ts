// Checks that a start is idempotent. A caller that has lost an answer sends the same start again with the same id. The
// backend must join it to the first run or repeat the first answer, and never run the program twice.
import { Status, StopCause } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { sharesItsBackend } from "./support/connections.ts";
import { lookUntil } from "./support/looking.ts";
import {
  COUNT,
  fourAtATime,
  GATE,
  lineIn,
  meanwhile,
  openGate,
  READY,
  range,
  runs,
  SLEEP,
  withDeadline,
} from "./support/programs.ts";
import { OWNER, start } from "./support/reader.ts";
import { code, finalRecord, signal } from "./support/records.ts";
import { makeCounter } from "./support/tool.ts";
import { type ExecFields, execute, waysToStart } from "./support/ways.ts";

export const once: Case[] = [
  {
    name: "once/repeated-exec",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(`${COUNT}; echo $$; echo err >&2; exit 3`), id: t.id(), env: { A: "1", B: "2" } };
      const { stdout, stderr, record } = await t.process.exec(request);
      // A caller in another language may send a map in another order, and a retry may have less time left.
      const again = await t.process.exec({ ...request, env: { B: "2", A: "1" }, timeoutMs: t.limits.execTimeoutMs });
      t.equal("the count of runs", await runs(t), 1);
      t.like("the second answer", again, { stdout, stderr, record: { pid: record?.pid, exit: code(3) } });
    },
  },
  {
    name: "once/racing-execs",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(`${COUNT}; ${GATE}; echo done`), id: t.id() };
      const calls = meanwhile(Promise.all(range(1, 8).map(() => t.process.exec(request))));
      await openGate(t);
      for (const answer of await calls) t.like("each answer", answer, { stdout: "done\n", record: { exit: code(0) } });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/repeated-spawn",
    rules: ["4.2", "3.12"],
    needs: ["exec"],
    async run(t) {
      const request = { ...t.sh(`${COUNT}; echo a; ${GATE}; echo b`), id: t.id(), ownerKey: OWNER };
      const answers = await Promise.all(range(1, 4).map(() => t.process.spawn(request)));
      const reader = await start(t, request);
      for (const { record } of answers) t.like("each record", record, { pid: reader.record.pid, ownerEpoch: 1 });
      await openGate(t);
      await reader.finish();
      t.bytes("the output of a start repeated by Stream", reader.stdout, "a\nb\n");
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/repeated-failure",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      for (const { name, run } of waysToStart(t)) {
        const path = `${t.dir}/${name}`;
        const failures = [
          { fields: { command: path, cwd: t.dir, id: t.id() }, step: "program", path },
          { fields: { ...t.sh(COUNT), cwd: `${path}.d`, id: t.id() }, step: "cwd", path: `${path}.d` },
        ] as const;
        const attempt = async (what: string): Promise<void> => {
          for (const { fields, ...facts } of failures) {
            const wanted = { code: "START_FAILED", errno: "ENOENT", ...facts } as const;
            await fourAtATime(range(1, 3), () => t.rejects(`${what}, by ${name}`, run(fields), wanted));
          }
        };
        await attempt("one of three starts at once");
        await makeCounter(t, name);
        await t.run('ln -s . "$1.d"', name);
        await attempt("a repeat once the file exists");
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "once/repeat-after-every-ending",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const talk = "echo out $$; echo err $$ >&2";
      const firsts = [await answered({ ...t.sh(`${talk}; kill -KILL $$`) }, { exit: signal(9) })];
      const flood = { ...t.sh(`${talk}; seq 1000; ${SLEEP}`), maxOutputBytes: 100n };
      firsts.push(await answered(flood, { cause: StopCause.OUTPUT_LIMIT }));
      const slow = t.sh(`${talk}; ${READY}; ${SLEEP}`);
      firsts.push(await withDeadline(t, (timeoutMs) => answered({ ...slow, timeoutMs }, { status: Status.TIMED_OUT })));
      // If the backend has returned a stored result's buffers to a pool, these commands overwrite them.
      await fourAtATime(range(1, 8), () => t.run("seq 2000; seq 2000 >&2"));
      for (const { request, stdout, stderr, record } of firsts) {
        const { status, cause, exit, pid, finishedAt, truncated } = record;
        const same = { stdout, stderr, record: { status, cause, exit, pid, finishedAt, truncated } };
        for (const nth of ["second", "third"]) t.like(`the ${nth} answer`, await execute(t, request), same);
      }

      async function answered(fields: ExecFields, ending: object) {
        const request = { ...fields, id: t.id() };
        const outcome = await execute(t, request);
        t.like("the first answer's record", outcome.record, ending);
        return { request, ...outcome };
      }
    },
  },
  {
    name: "once/repeat-after-the-program-is-gone",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      for (const { name, run } of waysToStart(t)) {
        await t.run(`mkdir work; echo 'rm "$1/x"; rmdir "$1"; exit 3' > work/x; chmod 755 work/x`);
        const request = { command: `${t.dir}/work/x`, args: [`${t.dir}/work`], cwd: `${t.dir}/work`, id: t.id() };
        const { record } = await run(request);
        const wanted = { record: { pid: record.pid, exit: code(3) } };
        t.like(`${name} of a program that removed itself and its directory, repeated`, await run(request), wanted);
      }
    },
  },
  {
    name: "once/joining-a-running-exec",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const script = `${COUNT}; echo before; echo yes > began; ${GATE}; cat; echo after >&2`;
      const request = { ...t.sh(script), id: t.id(), stdin: Buffer.from("input"), abandonAfterMs: 60_000 };
      const [first, second] = [new AbortController(), new AbortController()];
      meanwhile(t.process.exec(request, { signal: first.signal }));
      await lineIn(t, "began");
      meanwhile(t.process.exec(request, { signal: second.signal }));
      // The repeat's own deadline and output limit must be ignored in favour of the first start's.
      const third = meanwhile(execute(t, { ...request, timeoutMs: 1, maxOutputBytes: 1n }));
      await t.run("sleep 0.1");
      first.abort();
      second.abort();
      await t.run("sleep 0.1");
      await openGate(t);
      const wanted = { stdout: "before\ninput", stderr: "after\n", record: { status: Status.EXITED, exit: code(0) } };
      t.like("the answer of the one caller that stayed", await third, wanted);
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/races-at-the-very-start",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const rounds = 8;
      for (let round = 0; round < rounds; round++) {
        // A large input widens the window between looking an id up and reserving it.
        const request = { ...t.sh(`${COUNT}; echo $$`), id: t.id(), stdin: Buffer.alloc(100_000) };
        const outputs = await Promise.all(range(1, 6).map(async () => String((await execute(t, request)).stdout)));
        t.equal("the different answers to six Execs at once", new Set(outputs).size, 1);
      }
      t.equal("the count of runs", await runs(t), rounds);
    },
  },
  {
    name: "once/lost-reply",
    rules: ["4.2"],
    needs: ["exec"],
    async run(t) {
      if (!sharesItsBackend(t)) t.unsupported("a second connection may lead to another backend");
      const relay = await t.relay();
      const { process, system } = t.connect({ target: relay.target });
      await system.info({});
      relay.stall("down");
      const request = { ...t.sh(`${COUNT}; echo done`), id: t.id(), abandonAfterMs: 60_000 };
      const lost = meanwhile(t.rejects("the call whose reply is lost", process.exec(request)));
      await lookUntil(t, "the first run", () => runs(t), Boolean);
      await finalRecord(t, request.id);
      relay.cut();
      await lost;
      t.like("the retry", await t.process.exec(request), { stdout: "done\n", record: { exit: code(0) } });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
];
