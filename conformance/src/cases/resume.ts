// Checks the "resume" capability: an execution survives a lost connection, and its owner continues from a cursor or
// offset with no byte lost or repeated. The last two cases check the output that is kept for later readers.
import { randomBytes } from "node:crypto";
import { ConnectError } from "@connectrpc/connect";
import { AckMode, Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import type { Relay } from "../relay/index.ts";
import { COUNT, GATE, KiB, lineIn, MiB, openGate, runs, SLEEP } from "./support/programs.ts";
import { follow, OWNER, type Reader, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, spawnDetached, spawnOwned } from "./support/records.ts";
import { writer } from "./support/writer.ts";

const RESUME = { ownerKey: OWNER, ownerEpoch: 1, ackMode: AckMode.MANUAL };

export const resume: Case[] = [
  {
    name: "resume/before-the-exit",
    rules: ["8.9", "5.3"],
    needs: ["resume"],
    async run(t) {
      const { relay, first } = await untilA(t);
      relay.cut();
      await t.rejects("the stream that was cut", first.finish());
      t.like("the record", await recordOf(t, first.id), { status: Status.RUNNING, exit: undefined });
      const second = await follow(t, first.id, { ...RESUME, cursor: first.cursor });
      await openGate(t);
      await expectB(t, second);
    },
  },
  {
    name: "resume/after-the-exit",
    rules: ["8.9"],
    needs: ["resume"],
    async run(t) {
      const { relay, first } = await untilA(t);
      relay.cut();
      await openGate(t);
      await finalRecord(t, first.id);
      await expectB(t, await follow(t, first.id, { ...RESUME, cursor: first.cursor }));
    },
  },
  {
    name: "resume/past-a-silent-connection",
    rules: ["8.9", "10.3"],
    needs: ["resume"],
    async run(t) {
      const { relay, first } = await untilA(t);
      relay.silence();
      await openGate(t);
      await expectB(t, await t.within("a redial", follow(t, first.id, { ...RESUME, cursor: first.cursor })));
    },
  },
  {
    name: "resume/output-cut-again-and-again",
    rules: ["8.9"],
    needs: ["resume"],
    timeoutMs: 60_000,
    async run(t) {
      const program = writer(t, 3 * MiB);
      const owner = await spawnOwned(t, { ...program.command, retainBytes: 0n });
      const relay = await t.relay();
      const parts: Buffer[] = [];
      let reader: Reader | undefined;
      for (let cursor = 0n, allowed = 100_003; !reader?.end; allowed += 100_003) {
        void relay.at({ direction: "down", bytes: allowed }, "cut");
        const connection = t.connect({ target: relay.target });
        reader = await follow(t, owner.id, { ...RESUME, cursor }, connection.process).catch(ifCut(relay));
        await reader?.finish((cursor) => t.process.ack({ ...owner, cursor })).catch(ifCut(relay));
        connection.close();
        if (reader) parts.push(reader.stdout);
        cursor = reader?.cursor ?? cursor;
      }
      t.between("the count of cuts", relay.faults, 2, Infinity);
      t.bytes("the output", Buffer.concat(parts), program.output);
    },
  },
  {
    name: "resume/input-cut-again-and-again",
    rules: ["8.9", "9.3"],
    needs: ["resume"],
    timeoutMs: 60_000,
    async run(t) {
      const data = randomBytes(600 * KiB);
      const reader = await start(t, { ...t.sh("exec cat"), openStdin: true });
      const relay = await t.relay();
      const write = async (): Promise<void> => {
        // Each piece is sent over a connection that is cut within the request or at its reply, and then again.
        for (let offset = 0, turn = 0; offset < data.length; turn++) {
          const piece = { ...reader.owner, offset: BigInt(offset), data: data.subarray(offset, offset + 60 * KiB) };
          const connection = t.connect({ target: relay.target });
          await connection.system.info({});
          void relay.at(turn % 2 ? { direction: "up", bytes: 30 * KiB } : { direction: "down", bytes: 1 }, "cut");
          await connection.process.writeInput(piece).catch(ifCut(relay));
          connection.close();
          offset = Number((await t.process.writeInput(piece)).input?.offset);
        }
        await t.process.writeInput({ ...reader.owner, offset: BigInt(data.length), eof: true });
      };
      await Promise.all([reader.finish(), write()]);
      t.bytes("what cat copied", reader.stdout, data);
    },
  },
  {
    name: "resume/exec",
    rules: ["8.9", "4.2"],
    needs: ["resume"],
    async run(t) {
      const connection = t.connect();
      const request = { ...t.sh(`${COUNT}; echo a; ${GATE}; echo b; exit 4`), id: t.id() };
      const cut = lineIn(t, "count").then(() => connection.close());
      await Promise.all([t.rejects("the call that was cut", connection.process.exec(request)), cut]);
      await openGate(t);
      t.like("the same call again", await t.process.exec(request), { stdout: "a\nb\n", record: { exit: code(4) } });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "history/detached-never-blocks",
    rules: ["8.10", "8.11"],
    needs: ["detach"],
    async run(t) {
      const program = writer(t, t.limits.windowBytes + 4 * MiB);
      const retainBytes = Math.min(100_000, t.limits.maxRetainBytes);
      const id = await spawnDetached(t, { ...program.command, retainBytes: BigInt(retainBytes) });
      const record = await finalRecord(t, id);
      const outputBytes = BigInt(program.output.length);
      t.like("the record", record, { exit: code(0), attached: false, truncated: true, outputBytes });
      t.between("the bytes kept", outputBytes - record.retainedFrom, retainBytes, retainBytes + MiB);
      const reader = await follow(t, id, { cursor: 10n });
      await reader.finish();
      const stdout = program.output.subarray(Number(record.retainedFrom));
      t.like("a reader from cursor 10", reader, { missing: record.retainedFrom - 10n, stdout });
      if (!t.has("records")) return;
      const gap = { bytes: record.retainedFrom, cursor: record.retainedFrom };
      t.like("ReadOutput from the start", await t.process.readOutput({ id }), { gap });
    },
  },
  {
    name: "history/outlives-its-acknowledgement",
    rules: ["8.11"],
    needs: ["protocol"],
    async run(t) {
      const owner = await start(t, { ...t.sh(`echo history; ${SLEEP}`), retainBytes: 1000n });
      await owner.untilText("history\n");
      await t.process.ack({ ...owner.owner, cursor: owner.cursor });
      const observer = await follow(t, owner.id);
      await observer.until("the log", () => observer.cursor === owner.cursor);
      t.like("a later observer", observer, { stdout: "history\n", record: { truncated: false, retainedFrom: 0n } });
    },
  },
];

/** Starts a program that prints `a`, waits at GATE, and then prints `b`. Reads the `a` through a relay. */
async function untilA(t: Context): Promise<{ relay: Relay; first: Reader }> {
  const relay = await t.relay();
  const command = { ...t.sh(`echo a; ${GATE}; echo b; exit 4`), retainBytes: 0n };
  const first = await start(t, command, { ackMode: AckMode.MANUAL }, t.connect({ target: relay.target }).process);
  await first.untilText("a\n");
  return { relay, first };
}

async function expectB(t: Context, reader: Reader): Promise<void> {
  t.like("the final record", await reader.finish(), { status: Status.EXITED, exit: code(4), truncated: false });
  t.bytes("the resumed output", reader.stdout, "b\n");
}

/**
 * Swallows an error that the relay's cut caused. An error with a typed detail is the backend's own answer, and is
 * rethrown.
 */
function ifCut(relay: Relay): (error: unknown) => undefined {
  return (error) => {
    if (relay.faults === 0 || !(error instanceof ConnectError) || error.details.length > 0) throw error;
    return undefined;
  };
}
