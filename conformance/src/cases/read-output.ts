// Checks ReadOutput, the unary call that reads a log without a stream. With the owner's key it acknowledges everything
// before its cursor, and without the key it acknowledges nothing.
import { OutputStream, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { flood, PIPE_BYTES } from "./support/flood.ts";
import { GATE, MiB, meanwhile, openGate, range, SLEEP, seq } from "./support/programs.ts";
import { code, finalRecord, recordOf, spawnOwned } from "./support/records.ts";

export const readOutput: Case[] = [
  {
    name: "output/read-in-pieces",
    rules: ["8.16"],
    needs: ["records"],
    async run(t) {
      const owner = await spawnOwned(t, t.sh("seq 1 3000; echo error >&2; exit 3"));
      const streams = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
      for (let cursor = 0n, done = false; !done; ) {
        const answer = await t.process.readOutput({ ...owner, cursor, maxBytes: 1000 });
        const size = answer.output.reduce((sum, { data }) => sum + data.length, 0);
        t.between("the bytes of one answer", size, 0, 1000);
        t.like("the answer", answer, {
          cursor: cursor + BigInt(size),
          gap: undefined,
          record: { acknowledged: cursor },
        });
        for (const { stream, data } of answer.output)
          streams[stream === OutputStream.STDERR ? "stderr" : "stdout"].push(data);
        ({ cursor, done } = answer);
        if (done) t.like("the last record", answer.record, { exit: code(3), outputBytes: cursor });
      }
      t.bytes("stdout", Buffer.concat(streams.stdout), seq(3000));
      t.bytes("stderr", Buffer.concat(streams.stderr), "error\n");
    },
  },
  {
    name: "output/read-waits",
    rules: ["8.16"],
    needs: ["records"],
    async run(t) {
      const { id } = await spawnOwned(t, t.sh(`${GATE}; printf late; ${SLEEP}`));
      const began = performance.now();
      const nothing = await t.process.readOutput({ id, waitMs: 200 });
      t.between("the time waited", performance.now() - began, 180, Infinity);
      t.like("the answer with no output", nothing, { output: [], cursor: 0n, done: false });
      const reads = range(1, 2).map(() => t.process.readOutput({ id, waitMs: t.limits.maxWaitMs }));
      const [answers] = await Promise.all([Promise.all(reads), openGate(t)]);
      for (const answer of answers) t.like("a waiting read", answer, { output: [{ data: "late" }], done: false });
      await t.process.readOutput({ id, cursor: 4n, waitMs: 0 });
      t.like("the record after reads with no key", await recordOf(t, id), { acknowledged: 0n });
    },
  },
  {
    name: "output/read-opens-the-window",
    rules: ["8.16", "8.5"],
    needs: ["records"],
    async run(t) {
      const program = flood(t, t.limits.windowBytes + PIPE_BYTES + MiB);
      const owner = await spawnOwned(t, { ...program.command, retainBytes: 0n });
      const parts: Uint8Array[] = [];
      for (let cursor = 0n, done = false; !done; ) {
        const answer = await t.within(
          "more output after a read with the key",
          t.process.readOutput({ ...owner, cursor }),
        );
        t.between("the bytes of an answer with no max_bytes", answer.cursor - cursor, 0, MiB);
        parts.push(...answer.output.map(({ data }) => data));
        ({ cursor, done } = answer);
      }
      t.bytes("the output", Buffer.concat(parts), program.output);
    },
  },
  {
    name: "output/read-to-the-end",
    rules: ["8.16", "11.1"],
    needs: ["records"],
    async run(t) {
      const owner = await spawnOwned(t, t.sh(`printf abc; ${GATE}`));
      const { id } = owner;
      await t.process.readOutput({ id });
      const waiting = meanwhile(t.process.readOutput({ id, cursor: 3n, waitMs: t.limits.maxWaitMs }));
      t.like(
        "a read with a wait of 0",
        await t.within("the answer to a read with a wait of 0", t.process.readOutput({ id, cursor: 3n, waitMs: 0 })),
        {
          done: false,
        },
      );
      await openGate(t);
      t.like("a waiting read", await t.within("its answer at the end", waiting), { output: [], cursor: 3n });
      await finalRecord(t, id);
      for (const cursor of [0n, 0n, 1n, 2n]) {
        const answer = await t.process.readOutput({ id, cursor, maxBytes: 1 });
        const output = [{ data: "abc"[Number(cursor)], cursor: cursor + 1n }];
        t.like(`one byte from ${cursor}`, answer, { output, done: cursor === 2n, record: { status: Status.EXITED } });
      }
      await Promise.allSettled([t.process.readOutput({ id, ownerKey: "another", cursor: 3n })]);
      t.like("the record after reads without the owner's key", await recordOf(t, id), { acknowledged: 0n });
    },
  },
];
