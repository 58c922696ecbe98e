// Checks which calls count as the owner's presence, and so keep an execution from being abandoned. The owner's open
// streams, waiting calls, Acks and writes count. Calls by anyone else do not.
import { randomUUID } from "node:crypto";
import { Status, StopCause } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { type Caller, PIECE_BYTES, useUpCredit, write } from "./support/input.ts";
import { lookUntil } from "./support/looking.ts";
import { cat, NEXT } from "./support/owners.ts";
import { GATE, gone, lineIn, meanwhile, openGate, SLEEP } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, isFinal, recordOf, spawnOwned } from "./support/records.ts";

const ABANDONED = { status: Status.CANCELLED, cause: StopCause.ABANDONED };
const RUNNING = { status: Status.RUNNING };
const EXITED = { status: Status.EXITED, cause: StopCause.UNSPECIFIED };

export const presence: Case[] = [
  {
    name: "abandon/exec-when-its-caller-leaves",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      for (const fields of [{}, { id: t.id(), abandonAfterMs: 0 }, { id: t.id(), abandonAfterMs: 300 }]) {
        const { pid, leftAt } = await leaveExec(t, fields);
        await gone(t, `the program of an Exec with ${JSON.stringify(fields)}, whose caller has left`, pid);
        const least = 0.9 * (fields.abandonAfterMs ?? 0);
        t.between("the time for which it outlived its caller, in ms", performance.now() - leftAt, least, Infinity);
      }
    },
  },
  {
    name: "abandon/exec-outlives-its-caller",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const kinds: [what: string, fields: ExecFields][] = [
        ["no id and never_abandon", { neverAbandon: true }],
        ["no id and a long abandon_after_ms", { abandonAfterMs: 60_000 }],
      ];
      if (t.limits.abandonAfterMs >= 60_000) kinds.push(["an id", { id: t.id() }]);
      const pids: string[] = [];
      for (const [, fields] of kinds) pids.push((await leaveExec(t, fields)).pid);
      await t.sleep(t.patience(200));
      for (const [index, [what]] of kinds.entries())
        t.ok(`the program of an Exec with ${what} lives on`, await t.alive(pids[index] as string));
    },
  },
  {
    name: "abandon/not-while-an-exec-waits",
    rules: ["10.8", "4.2"],
    needs: ["protocol"],
    async run(t) {
      const abandonAfterMs = t.patience(500);
      const request = { ...t.sh(`echo yes > started; ${GATE}; exit 3`), id: t.id(), abandonAfterMs };
      const leave = new AbortController();
      meanwhile(t.process.exec(request, { signal: leave.signal }));
      await lineIn(t, "started");
      const joined = meanwhile(t.process.exec(request));
      await t.run(":");
      leave.abort();
      const early = await Promise.race([joined, t.sleep(abandonAfterMs + 200)]);
      t.equal("the answer to a repeat that waits, after the first caller has left", early?.record, undefined);
      await openGate(t);
      t.like("its answer at the end", await joined, { record: { ...EXITED, exit: code(3) } });
    },
  },
  {
    name: "abandon/spares-what-has-ended",
    rules: ["10.8", "5.7"],
    needs: ["protocol"],
    async run(t) {
      const command = { ...t.sh(`${SLEEP} >/dev/null 2>&1 & echo $!`), killGraceMs: 0 };
      const request = { ...command, id: t.id(), abandonAfterMs: 0 };
      const answers = [await t.process.exec(command), await t.process.exec(request)];
      await t.sleep(t.patience(200));
      for (const { stdout, record } of answers) {
        t.id(record?.id);
        t.ok(
          "a child that an Exec left lives on after the answer",
          await t.alive(Number(Buffer.from(stdout).toString())),
        );
      }
    },
  },
  {
    name: "abandon/leaves-a-final-status",
    rules: ["10.8", "5.6"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh("echo done; exit 3"), abandonAfterMs: 0 });
      await reader.finish();
      await t.sleep(150);
      t.like("the record after its owner has left", await recordOf(t, reader.id), { ...EXITED, exit: code(3) });
    },
  },
  {
    name: "abandon/counts-from-the-last-call",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      await Promise.all([
        keptBy(t, "Ack", (owner) => t.process.ack(owner)),
        keptBy(t, "WriteInput", (owner) => write(t, owner, { data: "x" })),
      ]);
    },
  },
  {
    name: "abandon/not-while-a-write-waits",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const abandonAfterMs = t.patience(400);
      const reader = await start(t, { ...t.sh(`exec ${SLEEP}`), openStdin: true, abandonAfterMs });
      const { offset } = await useUpCredit(t, reader.owner);
      const request = { offset, data: Buffer.alloc(PIECE_BYTES), waitMs: t.limits.maxWaitMs };
      const waiting = meanwhile(write(t, reader.owner, request));
      await t.run(":");
      reader.close();
      const early = await Promise.race([waiting, t.sleep(abandonAfterMs + 200)]);
      // If the write got more credit it has returned, and the owner is then rightly absent.
      if (early && !early.closed) return;
      t.like("the record while the owner's write waits", await recordOf(t, reader.id), RUNNING);
    },
  },
  {
    name: "abandon/not-when-a-replaced-stream-ends",
    rules: ["10.8", "10.3", "10.4"],
    needs: ["protocol"],
    async run(t) {
      let reader = await start(t, { ...t.sh(`exec ${SLEEP}`), abandonAfterMs: 0 });
      const { id } = reader;
      for (const open of [{ ownerKey: OWNER }, { ownerKey: NEXT, takeover: true }, { ownerKey: NEXT }]) {
        const next = await follow(t, id, open);
        await t.rejects(
          "the stream that was replaced",
          t.within("the end of the stream that was replaced", reader.finish()),
        );
        await t.process.ack({ id, ownerKey: open.ownerKey });
        await t.sleep(100);
        t.like("the record while the newest stream is open", await recordOf(t, id), RUNNING);
        reader = next;
      }
      reader.close();
      t.like("the record once that has closed too", await finalRecord(t, id), ABANDONED);
    },
  },
  {
    name: "abandon/counts-anew-after-a-return",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const abandonAfterMs = t.patience(600);
      const first = await start(t, { ...t.sh(`exec ${SLEEP}`), abandonAfterMs });
      first.close();
      await t.sleep(100);
      const second = await follow(t, first.id, { ownerKey: OWNER });
      if (second.record.cause) return;
      await t.sleep(abandonAfterMs / 3);
      const leftAt = performance.now();
      second.close();
      t.like("the record after the owner has left a second time", await finalRecord(t, first.id), ABANDONED);
      t.between("the time from then to the stop, in ms", performance.now() - leftAt, 0.95 * abandonAfterMs, Infinity);
    },
  },
  {
    name: "abandon/whatever-others-do",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const command = t.sh("while :; do echo; sleep 0.05; done");
      const { id } = await spawnOwned(t, { ...command, openStdin: true, abandonAfterMs: t.patience(500) });
      const meddle = async () => {
        await Promise.allSettled([
          t.process.ack({ id, ownerKey: NEXT }),
          t.process.ack({ id, ownerKey: OWNER, ownerEpoch: 2 }),
          write(t, { id }, { data: "x" }),
          // Observers that stayed open would fill the connection, and the pause would let a faulty backend stop it too.
          follow(t, id).then((observer) => observer.close()),
          t.process.signal({ id, signal: { case: "name", value: "CONT" } }),
        ]);
        return recordOf(t, id);
      };
      const what = "the stop of a program that keeps printing, while callers other than its owner keep calling";
      t.like("the record", await lookUntil(t, what, meddle, ({ status }) => isFinal(status)), ABANDONED);
    },
  },
  {
    name: "abandon/not-at-once-with-an-id",
    rules: ["10.8"],
    needs: ["protocol"],
    async run(t) {
      const { abandonAfterMs } = t.limits;
      if (abandonAfterMs < 60_000) t.unsupported(`abandon_after_ms is ${abandonAfterMs}, which the case may outlast`);
      const reader = await start(t, t.sh(`exec ${SLEEP}`));
      reader.close();
      const { id } = await spawnOwned(t, t.sh(`exec ${SLEEP}`));
      await t.sleep(t.patience(200));
      t.like("the record of a Stream that has closed", await recordOf(t, reader.id), RUNNING);
      t.like("the record of a Spawn that nobody reads", await recordOf(t, id), RUNNING);
    },
  },
];

interface ExecFields {
  id?: string;
  abandonAfterMs?: number;
  neverAbandon?: boolean;
}

/** Starts an Exec, and cancels the call once its program runs. */
async function leaveExec(t: Context, fields: ExecFields): Promise<{ pid: string; leftAt: number }> {
  const file = `pid-${randomUUID()}`;
  const leave = new AbortController();
  // On a slow guest the default deadline could pass first, and stop the program before the abandonment does.
  const request = { ...t.sh(`echo $$ > ${file}; exec ${SLEEP}`), timeoutMs: t.limits.maxTimeoutMs, ...fields };
  meanwhile(t.process.exec(request, { signal: leave.signal }));
  const pid = await lineIn(t, file);
  const leftAt = performance.now();
  leave.abort();
  return { pid, leftAt };
}

/**
 * Checks that repeated short calls by the owner prevent abandonment, and that the execution is abandoned once they
 * stop.
 */
async function keptBy(t: Context, name: string, call: (owner: Caller) => Promise<unknown>): Promise<void> {
  // On a busy machine two calls can be too far apart. Such an attempt proves nothing, and the next allows more time.
  for (const abandonAfterMs of [400, 1600, 5000].map(t.patience)) {
    const began = performance.now();
    const owner = await spawnOwned(t, { ...cat(t), abandonAfterMs });
    let [lastSent, longestPause] = [began, 0];
    while (performance.now() - began < 1.5 * abandonAfterMs) {
      await t.sleep(abandonAfterMs / 10);
      const sent = performance.now();
      await call(owner);
      longestPause = Math.max(longestPause, performance.now() - lastSent);
      lastSent = sent;
    }
    const record = await recordOf(t, owner.id);
    if (Math.max(longestPause, performance.now() - lastSent) >= abandonAfterMs) continue;
    t.like(`the record while its owner keeps calling ${name}`, record, RUNNING);
    return t.like(`the record after the last ${name}`, await finalRecord(t, owner.id), ABANDONED);
  }
  t.unsupported("calls take too long here to keep an execution from being abandoned");
}
