// Checks flow control for input: the backend announces a limit, raises it as the program reads, and makes a write
// beyond it wait. A waiting write must not block other calls, nor be applied twice.
import { randomBytes } from "node:crypto";
import { type InputState, MIN_INPUT_CREDIT_BYTES, Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { PIPE_BYTES } from "./support/flood.ts";
import { PIECE_BYTES, useUpCredit, write, writePiece } from "./support/input.ts";
import { GATE, KiB, MiB, meanwhile, openGate, range, SLEEP } from "./support/programs.ts";
import { type Reader, start } from "./support/reader.ts";
import { recordOf, recordWhen } from "./support/records.ts";

export const inputCredit: Case[] = [
  {
    name: "input/racing-repeats",
    rules: ["9.3", "9.4"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`${GATE}; exec cat`), openStdin: true });
      const data = randomBytes(Number(reader.input?.limit) + MiB);
      await Promise.all([...range(1, 3).map(() => writeRest(t, reader, data, 0n)), openGate(t), reader.finish()]);
      t.bytes("what cat copied", reader.stdout, data);
    },
  },
  {
    name: "input/repeats-that-wait-together",
    rules: ["9.3", "9.4"],
    needs: ["protocol"],
    async run(t) {
      const { reader, offset } = await withNoCredit(t, `${GATE}; exec wc -c`);
      const waiting = range(1, 3).map(() => meanwhile(write(t, reader.owner, { offset, data: "abc" })));
      // There is no way to see that the writes are waiting, so pause. If one arrives late, it is still skipped as a
      // repeat.
      await t.sleep(t.patience(150));
      await openGate(t);
      for (const state of await Promise.all(waiting)) t.like("the answer of each", state, { offset: offset + 3n });
      await write(t, reader.owner, { eof: true });
      await reader.finish();
      t.equal("the count of bytes that the program read", Number(reader.stdout.toString()), Number(offset) + 3);
    },
  },
  {
    name: "input/credit",
    rules: ["9.4", "9.5"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`${GATE}; exec cat`), openStdin: true });
      const limit = Number(reader.input?.limit);
      t.between("the first limit", limit, MIN_INPUT_CREDIT_BYTES, Infinity);
      const data = randomBytes(limit + PIPE_BYTES);
      let state = await writePiece(t, reader.owner, data, 0n, 100);
      for (
        let before = 0n;
        state.offset > before && !state.ended;
        state = await writePiece(t, reader.owner, data, before, 100)
      )
        before = state.offset;
      t.between("the offset while the program reads nothing", state.offset, limit, data.length - 1);
      t.between("that offset, against the limit", state.offset, 0, Number(state.limit));
      t.like("the state", state, { ended: false, closed: false });
      await Promise.all([writeRest(t, reader, data, state.offset), openGate(t), reader.finish()]);
      t.bytes("what cat copied", reader.stdout, data);
    },
  },
  {
    name: "input/limit-stays-ahead",
    rules: ["9.4", "9.9"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh("exec cat"), openStdin: true });
      let offset = 0n;
      for (const bytes of [1, 1000, 200 * KiB, 1]) {
        const state = await write(t, reader.owner, { offset, data: Buffer.alloc(bytes) });
        offset += BigInt(bytes);
        t.like(`a write of ${bytes} bytes within the limit`, state, { offset });
        await reader.until("cat's copy", () => reader.cursor === offset);
        const least = offset + BigInt(MIN_INPUT_CREDIT_BYTES);
        const what = `a limit of ${least}, once the program has read ${offset} bytes`;
        await recordWhen(t, what, reader.id, ({ input }) => input && input.limit >= least);
      }
    },
  },
  {
    name: "input/events-renew-the-credit",
    rules: ["9.9", "9.4"],
    needs: ["protocol"],
    async run(t) {
      // The program prints nothing meanwhile, and this caller learns of its credit from the stream alone.
      const reader = await start(t, { ...t.sh("exec wc -c"), openStdin: true });
      const limit = (): bigint => reader.input?.limit ?? 0n;
      const total = limit() + BigInt(PIPE_BYTES + MiB);
      for (let offset = 0n; offset < total; ) {
        await reader.until(`an input event with a limit above ${offset}`, () => limit() > offset, 10_000);
        const bytes = Math.min(Number(limit() - offset), Number(total - offset), PIECE_BYTES);
        const state = await write(t, reader.owner, { offset, data: Buffer.alloc(bytes), waitMs: 0 });
        offset += BigInt(bytes);
        t.like("a write up to the limit that an event gave", state, { offset });
      }
      await write(t, reader.owner, { offset: total, eof: true });
      await reader.finish();
      t.equal("the count of bytes that the program read", Number(reader.stdout.toString()), Number(total));
    },
  },
  {
    name: "input/wait-runs-out",
    rules: ["9.4", "9.5"],
    needs: ["protocol"],
    async run(t) {
      const { reader, offset } = await withNoCredit(t, `exec ${SLEEP}`);
      const request = { offset, data: Buffer.alloc(PIECE_BYTES), eof: true };
      const open = { ended: false, closed: false };
      t.like(
        "a write with a wait of 0",
        await t.within("the answer to a write with a wait of 0", write(t, reader.owner, { ...request, waitMs: 0 })),
        open,
      );
      const began = performance.now();
      const state = await t.within(
        "the answer of a write with a wait of 200 ms",
        write(t, reader.owner, { ...request, waitMs: 200 }),
      );
      t.like("that write", state, open);
      if (state.offset === offset)
        t.between("the time that it waited, in ms", performance.now() - began, 180, Infinity);
      const askedAt = performance.now();
      const asked = await write(t, reader.owner, { offset: state.offset, waitMs: 100 });
      if (asked.limit === asked.offset)
        t.between("the time that an empty write waited for credit, in ms", performance.now() - askedAt, 90, Infinity);
      const repeat = write(t, reader.owner, { offset: 0n, data: "\0", waitMs: 0 });
      t.like(
        "a repeat of old bytes, with no credit left",
        await t.within("the answer to a repeat of old bytes, with no credit left", repeat),
        open,
      );
    },
  },
  {
    name: "input/wait-ends-when-the-program-reads",
    rules: ["9.4"],
    needs: ["protocol"],
    async run(t) {
      const { reader, offset } = await withNoCredit(t, `${GATE}; exec wc -c`);
      // This write sets no `wait_ms`, so it waits for the default of 30 s.
      const waiting = meanwhile(write(t, reader.owner, { offset, data: "x", eof: true }));
      await t.sleep(100);
      await openGate(t);
      const state = await t.within("the answer of a waiting write, once the program reads", waiting);
      t.like("that answer", state, { offset: offset + 1n, ended: true });
      await reader.finish();
      t.equal("the count of bytes that the program read", Number(reader.stdout.toString()), Number(offset) + 1);
    },
  },
  {
    name: "input/wait-ends-with-the-program",
    rules: ["9.6", "8.7"],
    needs: ["protocol"],
    async run(t) {
      const { reader, offset } = await withNoCredit(t, `${GATE}; echo on; exec ${SLEEP}`);
      const request = { offset, data: Buffer.alloc(PIECE_BYTES), waitMs: t.limits.maxWaitMs };
      const waiting = meanwhile(write(t, reader.owner, request));
      await openGate(t);
      await reader.until("output while a write waits", () => reader.cursor > 0n);
      await t.within("Ack while a write waits", t.process.ack(reader.owner));
      t.like(
        "Get while a write waits",
        await t.within("the answer to Get while a write waits", recordOf(t, reader.id)),
        {
          status: Status.RUNNING,
        },
      );
      await t.within("Cancel while a write waits", t.process.cancel({ id: reader.id }));
      // Even when scaled by patience, this wait must end before the write's own, or a write that merely timed out would
      // pass.
      const soonMs = Math.min(10_000, (t.limits.maxWaitMs / 2) * (1000 / t.patience(1000)));
      const state = await t.within("the answer to a waiting write, once the program is gone", waiting, soonMs);
      t.like("the waiting write", state, { closed: true });
    },
  },
  {
    name: "input/waiting-write-is-given-up",
    rules: ["9.3", "9.4", "9.5"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`${GATE}; exec cat`), openStdin: true });
      const { offset } = await useUpCredit(t, reader.owner);
      const data = Buffer.concat([Buffer.alloc(Number(offset)), randomBytes(64 * KiB)]);
      const request = { ...reader.owner, offset, data: data.subarray(Number(offset), -KiB) };
      await Promise.allSettled([t.process.writeInput(request, { timeoutMs: t.patience(150) })]);
      t.like("the input after that call's deadline", (await recordOf(t, reader.id)).input, {
        ended: false,
        closed: false,
      });
      await Promise.all([writeRest(t, reader, data, offset), openGate(t), reader.finish()]);
      t.bytes("what cat copied", reader.stdout, data);
    },
  },
  {
    name: "input/append-that-must-wait",
    rules: ["9.3", "9.4"],
    needs: ["protocol"],
    async run(t) {
      const reader = await start(t, { ...t.sh("exec cat"), openStdin: true });
      const data = randomBytes(Number(reader.input?.limit) + MiB);
      const append = async (): Promise<void> => {
        for (let sent = 0; sent < data.length; ) {
          const { offset } = await write(t, reader.owner, { data: data.subarray(sent, sent + PIECE_BYTES) });
          t.between("the offset after an append", offset, sent, Math.min(sent + PIECE_BYTES, data.length));
          sent = Number(offset);
        }
        await write(t, reader.owner, { eof: true });
      };
      const notTooMuch = (cursor: bigint): void => t.between("the bytes that cat has copied", cursor, 0, data.length);
      await Promise.all([append(), reader.finish(notTooMuch)]);
      t.bytes("what cat copied", reader.stdout, data);
    },
  },
];

/** Starts a script that reads nothing for now, and uses up the credit of its input. */
async function withNoCredit(t: Context, script: string): Promise<{ reader: Reader; offset: bigint }> {
  const reader = await start(t, { ...t.sh(script), openStdin: true });
  return { reader, offset: (await useUpCredit(t, reader.owner)).offset };
}

/** Writes `data` from `offset` to its end, and ends the input. */
async function writeRest(t: Context, reader: Reader, data: Buffer, offset: bigint): Promise<void> {
  let state: Partial<InputState> = {};
  while (!state.ended && !state.closed) state = await writePiece(t, reader.owner, data, state.offset ?? offset);
}
