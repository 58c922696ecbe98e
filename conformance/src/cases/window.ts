// Checks the window: the limit on an attached execution's unacknowledged output. When it is full the program must
// block, with nothing lost, while other calls still work. Unlike backpressure.ts, these cases use only core calls on
// one connection.
import { AckMode, SignalScope, Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { type Flood, flood, leastWindow, PIPE_BYTES, socketBytes } from "./support/flood.ts";
import { write } from "./support/input.ts";
import { GATE, KiB, MiB, meanwhile, openGate, SLEEP } from "./support/programs.ts";
import { follow, OWNER, type Reader, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, recordWhen, signal, spawnOwned } from "./support/records.ts";

const MANUAL = { ackMode: AckMode.MANUAL };
const KILL = { case: "name", value: "KILL" } as const;

export const windows: Case[] = [
  {
    name: "window/holds-stderr",
    rules: ["8.5", "8.1"],
    needs: ["protocol"],
    async run(t) {
      const program = flood(t, bound(t) + MiB, "stderr");
      const { id } = await spawnOwned(t, { ...program.command, retainBytes: 0n });
      await expectBlocked(t, "on stderr, with no reader", program);
      const reader = await follow(t, id, { ownerKey: OWNER });
      t.like("the final record", await reader.finish(), { exit: code(0), truncated: false });
      t.like("the owner's stream", reader, { missing: 0n, stdout: "", stderr: program.output });
    },
  },
  {
    name: "window/is-one-for-both-streams",
    rules: ["8.20", "8.5"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      const { windowBytes } = t.limits;
      const program = flood(t, bound(t) + MiB, "stderr");
      // Create the flood's files first, because a backend that is short of memory blocks the program before the flood
      // begins.
      const first = `: > lines; echo $$ > flood; head -c ${Math.floor(0.9 * windowBytes)} /dev/zero`;
      const { id } = await spawnOwned(t, t.sh(`${first}; ${program.script}`));
      await recordWhen(t, "a first window of output", id, ({ outputBytes }) => outputBytes >= leastWindow(t));
      await program.stalled(0);
      const { outputBytes } = await recordOf(t, id);
      t.between("the unacknowledged bytes of stdout and stderr", outputBytes, 0, windowBytes + 256 * KiB);
    },
  },
  {
    name: "window/opens-by-what-is-acknowledged",
    rules: ["8.5", "8.6"],
    needs: ["protocol"],
    async run(t) {
      const program = flood(t, 2 * bound(t) + MiB);
      const reader = await start(t, { ...program.command, retainBytes: 0n }, MANUAL);
      const reading = meanwhile(reader.finish());
      await program.stalled();
      for (const cursor of [1000n, 1000n, 2000n]) await t.process.ack({ ...reader.owner, cursor });
      await expectBlocked(t, "after an Ack of 2,000 bytes", program, 2000);
      const { outputBytes } = await recordOf(t, reader.id);
      await t.process.ack({ ...reader.owner, cursor: outputBytes });
      const again = Number(outputBytes) + leastWindow(t) / 2;
      t.between(
        "the bytes written after an Ack of all",
        await program.stalled(again),
        0,
        Number(outputBytes) + bound(t),
      );
      await t.process.signal({ id: reader.id, signal: KILL });
      await reading;
      t.bytes("the output", reader.stdout, program.output.subarray(0, Number(reader.cursor)));
    },
  },
  {
    name: "window/holds-while-the-owner-is-away",
    rules: ["8.5", "8.8"],
    needs: ["protocol"],
    async run(t) {
      const program = flood(t, bound(t) + MiB);
      const first = await start(t, { ...t.sh(`${GATE}; ${program.script}`), retainBytes: 0n });
      first.close();
      // Until the backend notices the close, it may rightly send output to the first stream and count it as
      // acknowledged. Replacing that stream with one that acknowledges nothing removes the race.
      (await follow(t, first.id, { ownerKey: OWNER, ...MANUAL })).close();
      await openGate(t);
      await expectBlocked(t, "after the owner's stream has closed", program);
      await expectAll(t, await follow(t, first.id, { ownerKey: OWNER }), program);
    },
  },
  {
    name: "window/holds-for-a-new-owner",
    rules: ["8.5", "10.4"],
    needs: ["protocol"],
    async run(t) {
      const program = flood(t, bound(t) + MiB);
      const { id } = await spawnOwned(t, { ...program.command, retainBytes: 0n });
      await program.stalled();
      const next = await follow(t, id, { ownerKey: "next", takeover: true, ...MANUAL });
      await next.until("what the first owner had not acknowledged", () => next.cursor >= leastWindow(t));
      await expectBlocked(t, "after a takeover", program);
      await expectAll(t, await follow(t, id, { ownerKey: "next" }), program);
    },
  },
  {
    name: "window/holds-a-stream-that-is-not-read",
    rules: ["8.5", "8.6", "8.7"],
    needs: ["protocol"],
    timeoutMs: 60_000,
    async run(t) {
      const program = flood(t, bound(t) + socketBytes(t) + MiB);
      const reader = await start(
        t,
        { ...program.command, openStdin: true, retainBytes: 0n },
        { ackMode: AckMode.AUTO },
      );
      const { id } = reader;
      await expectBlocked(t, "while its stream is not read", program, socketBytes(t));
      // A backend that sends while it holds the execution's lock answers none of these.
      await t.within("Get, beside the stalled stream", recordOf(t, id));
      await t.within("WriteInput, beside the stalled stream", write(t, reader.owner, { data: "x" }));
      await t.within("Ack, beside the stalled stream", t.process.ack(reader.owner));
      await t.within(
        "an observer, beside the stalled stream",
        follow(t, id).then((observer) => observer.close()),
      );
      const resume = t.process.signal({ id, signal: { case: "name", value: "CONT" } });
      await t.within("Signal, beside the stalled stream", resume);
      await t.within("Cancel, beside the stalled stream", t.process.cancel({ id }));
      const { outputBytes } = await reader.finish();
      t.between("output_bytes, against what was written", outputBytes, await program.progress(), Infinity);
      t.like("the stream", reader, { missing: 0n, stdout: program.output.subarray(0, Number(outputBytes)) });
    },
  },
  {
    name: "window/stalled-stream-is-replaced",
    rules: ["8.7", "10.3"],
    needs: ["protocol"],
    timeoutMs: 60_000,
    async run(t) {
      const program = flood(t, bound(t) + MiB);
      const { id } = await start(t, { ...program.command, retainBytes: 0n }, MANUAL);
      await program.stalled();
      const redial = follow(t, id, { ownerKey: OWNER, ownerEpoch: 1 });
      await expectAll(t, await t.within("a redial while the first stream is not read", redial), program);
    },
  },
  {
    name: "window/ignores-a-stalled-observer",
    rules: ["8.12", "8.7"],
    needs: ["protocol"],
    timeoutMs: 60_000,
    async run(t) {
      const program = flood(t, bound(t) + socketBytes(t));
      const owner = await start(t, { ...t.sh(`${GATE}; ${program.script}`), retainBytes: 1000n });
      const observer = await follow(t, owner.id);
      await openGate(t);
      await t.within("the owner's stream, while an observer reads nothing", expectAll(t, owner, program), 30_000);
      // Whatever the observer still gets must be what the log had at that cursor.
      for (let from = 0; !observer.end; from = Number(observer.cursor)) {
        const piece = await observer.next();
        if (piece)
          t.bytes(`the observer's output at ${from}`, piece, program.output.subarray(from, from + piece.length));
      }
    },
  },
  {
    name: "window/keeps-what-was-only-sent",
    rules: ["8.5", "8.6"],
    needs: ["protocol"],
    async run(t) {
      const first = await start(t, { ...t.sh("printf 0123456789; exit 3"), retainBytes: 0n }, MANUAL);
      t.like("the final record, with no Ack", await first.finish(), { acknowledged: 0n, retainedFrom: 0n });
      for (const cursor of [0n, 4n]) {
        await t.process.ack({ ...first.owner, cursor });
        const again = await follow(t, first.id, { ownerKey: OWNER, cursor, ...MANUAL });
        t.like(`the record after an Ack of ${cursor}`, await again.finish(), {
          acknowledged: cursor,
          truncated: false,
        });
        t.like(`a redial from ${cursor}`, again, { missing: 0n, stdout: "0123456789".slice(Number(cursor)) });
      }
    },
  },
  {
    name: "window/who-acknowledges",
    rules: ["8.6", "8.12"],
    needs: ["protocol"],
    async run(t) {
      const owner = await spawnOwned(t, t.sh(`printf 01234; printf 56789 >&2; exec ${SLEEP}`));
      const { id } = owner;
      const observer = await follow(t, id, { ackMode: AckMode.AUTO });
      await observer.until("ten bytes", () => observer.cursor === 10n);
      await follow(t, id, { cursor: 10n, ackMode: AckMode.AUTO });
      t.like("the record after observers have read under AUTO", await recordOf(t, id), { acknowledged: 0n });
      await follow(t, id, { ownerKey: "next", takeover: true, cursor: 3n, ...MANUAL });
      t.like("the record after a takeover from cursor 3", await recordOf(t, id), { acknowledged: 3n });
      await follow(t, id, { ownerKey: "next", cursor: 10n, ackMode: AckMode.AUTO });
      const what = "all acknowledged by a redial from the end under AUTO";
      await recordWhen(t, what, id, ({ acknowledged }) => acknowledged === 10n);
    },
  },
  ...(["stdout", "stderr"] as const).flatMap((stream): Case[] => [
    {
      name: `window/full-of-${stream}-at-the-exit`,
      rules: ["8.17", "5.4"],
      needs: ["protocol"],
      async run(t) {
        const program = flood(t, bound(t) + MiB, stream);
        // The child keeps the pipes open, so only the exit can make the backend empty them.
        const { id } = await spawnOwned(t, t.sh(`${SLEEP} & ${program.script}`));
        await program.stalled();
        await t.process.signal({ id, signal: KILL });
        const record = await recordWhen(t, "the exit, with the window full", id, ({ exit }) => exit);
        t.like("the record", record, { status: Status.RUNNING, exit: signal(9), truncated: false });
        t.between("exit_cursor, against what was written", record.exitCursor ?? -1, await program.progress(), Infinity);
      },
    },
    {
      name: `window/full-of-${stream}-at-its-close`,
      rules: ["8.17", "5.8"],
      needs: ["protocol"],
      revision: 3,
      async run(t) {
        const program = flood(t, bound(t) + MiB, stream);
        const { id } = await spawnOwned(t, t.sh(`(${GATE}; exec sh -c "$1") &`, program.script));
        await recordWhen(t, "the exit", id, ({ exit }) => exit);
        await openGate(t);
        await program.stalled();
        await t.process.signal({ id, signal: KILL, scope: SignalScope.PROCESS_GROUP });
        const { outputBytes } = await finalRecord(t, id);
        t.between("output_bytes, against what was written", outputBytes, await program.progress(), Infinity);
        const reader = await follow(t, id, { ownerKey: OWNER, ...MANUAL });
        t.like("the final record", await reader.finish(), { status: Status.EXITED, truncated: false });
        t.bytes("the output", reader[stream], program.output.subarray(0, Number(outputBytes)));
      },
    },
  ]),
];

/** The most that a program can write before it blocks. */
function bound(t: Context): number {
  return t.limits.windowBytes + PIPE_BYTES;
}

async function expectBlocked(t: Context, when: string, program: Flood, moreBytes = 0): Promise<void> {
  t.between(`the bytes that the program could write ${when}`, await program.stalled(), 0, bound(t) + moreBytes);
}

async function expectAll(t: Context, reader: Reader, program: Flood): Promise<void> {
  t.like("the final record", await reader.finish(), { exit: code(0) });
  t.like("the owner's stream", reader, { missing: 0n, stdout: program.output });
}
