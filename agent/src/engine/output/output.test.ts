import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Call } from "../../call.ts";
import { Budget } from "../../memory/budget.ts";
import { PAGE_BYTES } from "../../memory/pages.ts";
import { SharedMemory } from "../../memory/shared-memory.ts";
import { CapturedOutput } from "./captured.ts";
import { StreamedOutput } from "./streamed.ts";

const { slots } = new SharedMemory();
const NAMES = ["stdout", "stderr"];
const CONTENT = Buffer.from(Array.from({ length: 4 << 20 }, (_, i) => (i * 31 + (i >> 8) * 7 + (i >> 16)) & 255));
const size = fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 100_000 }), fc.constant(PAGE_BYTES));
const write = fc.record({ op: fc.constant("write"), stream: fc.nat(1), size });

/**
 * Stands in for a program, and models what its log must hold. Byte N of the log is CONTENT[N], and `streams[N]` is the
 * stream that it was written to.
 */
class Program {
  streams = new Uint8Array(CONTENT.length);
  written = 0;

  write(output, { stream, size }) {
    const end = this.written + size;
    const read = (page, length) => {
      const count = CONTENT.copy(page.bytes, page.filled, this.written, Math.min(end, this.written + length));
      page.filled += count;
      this.streams.fill(stream, this.written, this.written + count);
      this.written += count;
      return count;
    };
    while (this.written < end && output.hasRoom()) output.fill(NAMES[stream], read);
  }

  /** Reads the log from the cursor `from` to its end, checks each piece against the model, and returns the gaps. */
  read(output, from, maxBytes = Infinity) {
    const gaps = [];
    for (let cursor = from; cursor < output.end; ) {
      const piece = output.piece(cursor, output.end, maxBytes);
      expect(piece.bytes > 0 && piece.cursor === cursor + piece.bytes).toBe(true);
      if (piece.kind === "gap") {
        gaps.push([cursor, piece.cursor]);
      } else {
        expect(Buffer.concat(piece.views).equals(CONTENT.subarray(cursor, piece.cursor))).toBe(true);
        expect(this.streams.subarray(cursor, piece.cursor).includes(1 - NAMES.indexOf(piece.stream))).toBe(false);
      }
      cursor = piece.cursor;
    }
    return gaps;
  }
}

const fraction = fc.double({ min: 0, max: 1, noNaN: true });
const step = fc.oneof(
  { arbitrary: write, weight: 4 },
  { arbitrary: fc.record({ op: fc.constant("ack"), at: fraction }), weight: 2 },
  fc.record({ op: fc.constantFrom("attach", "detach", "evict"), at: fraction }),
);

test("a streamed log loses nothing unacknowledged, keeps its window and history, and returns its memory", () => {
  const settings = fc.record({
    windowBytes: fc.integer({ min: PAGE_BYTES, max: 400_000 }),
    retainBytes: fc.nat(300_000),
    lossless: fc.boolean(),
  });
  check(
    fc.property(
      settings,
      fc.constantFrom(2 * PAGE_BYTES, 1e9),
      fc.array(step, { maxLength: 40, size: "max" }),
      (options, limit, steps) => {
        const budget = new Budget(limit);
        const output = new StreamedOutput(budget, slots.allocate(), options);
        const program = new Program();
        let safeFrom = options.lossless ? 0 : undefined;
        let historyWhole = limit === 1e9;
        for (const each of steps) {
          const before = output.end;
          const cursor = Math.round((each.at ?? 0) * output.end);
          if (each.op === "write") {
            program.write(output, each);
            if (safeFrom === undefined) expect(output.end).toBe(before + each.size);
            else expect(output.end).toBeLessThanOrEqual(Math.max(before, safeFrom + options.windowBytes));
            if (safeFrom === before) expect(output.end).toBeGreaterThan(before);
          } else if (each.op === "ack" && safeFrom !== undefined) {
            output.acknowledge(cursor);
            safeFrom = Math.max(safeFrom, cursor);
          } else if (each.op === "attach") {
            safeFrom = Math.max(cursor, output.retainedFrom);
            output.attach(cursor);
          } else if (each.op === "detach") {
            output.detach();
            safeFrom = undefined;
          } else if (each.op === "evict") {
            output.evict();
            historyWhole = false;
          }
          expect(output.end).toBe(program.written);
          expect(output.retainedFrom).toBeLessThanOrEqual(safeFrom ?? output.end);
          if (historyWhole)
            expect(output.retainedFrom).toBe(
              Math.max(0, Math.min(safeFrom ?? Infinity, output.end - options.retainBytes)),
            );
          expect(budget.used).toBeLessThanOrEqual(
            Math.min(limit, output.end - output.retainedFrom + 2 * PAGE_BYTES) + 16 * steps.length,
          );
        }
        output.seal();
        expect(program.read(output, 0, 50_000)).toEqual(output.retainedFrom > 0 ? [[0, output.retainedFrom]] : []);
        output.abandon();
        output.evict();
        expect(budget.used).toBe(0);
      },
    ),
    400,
  );
});

test("an Exec keeps the head of its log, or each stream's head and tail, and says exactly what is cut", () => {
  const limit = fc.oneof(fc.nat(20), fc.nat(300_000));
  check(
    fc.property(limit, fc.boolean(), fc.array(write, { maxLength: 20 }), (max, truncate, writes) => {
      const budget = new Budget(1e9);
      const output = new CapturedOutput(budget, slots.allocate(), { maxBytes: max, truncates: truncate });
      const program = new Program();
      for (const each of writes) program.write(output, each);
      output.seal();
      const total = writes.reduce((sum, each) => sum + each.size, 0);
      const gap = truncate ? [0, total - Math.min(max, PAGE_BYTES)] : [max, total];
      expect(program.read(output, 0)).toEqual(total > max ? [gap] : []);
      expect([output.lost, output.overflowed]).toEqual([total > max, total > max && !truncate]);

      const call = new Call();
      const result = output.deliver(call);
      const streamUpTo = (stream, end) => CONTENT.subarray(0, end).filter((_, i) => program.streams[i] === stream);
      NAMES.forEach((name, stream) => {
        const whole = streamUpTo(stream, total);
        const share = Math.max((max + 1 - stream) >> 1, max - (total - whole.length));
        const kept = truncate ? Math.min(share, whole.length) : streamUpTo(stream, Math.min(max, total)).length;
        const head = truncate ? Math.ceil(kept / 2) : kept;
        const wanted = Buffer.concat([whole.subarray(0, head), whole.subarray(whole.length - (kept - head))]);
        expect(Buffer.concat(result[name].views).equals(wanted)).toBe(true);
        expect(result[name].cut).toEqual(
          kept < whole.length ? { offset: head, bytes: whole.length - kept } : undefined,
        );
      });
      const held = budget.used;
      output.discard();
      expect(budget.used, "while the answer is being sent").toBe(held);
      call.close();
      expect(budget.used).toBe(0);
    }),
  );
});

test("an Exec with no memory waits, then takes what is left, and then overflows", async () => {
  const output = new CapturedOutput(new Budget(3 * PAGE_BYTES), slots.allocate(), {
    maxBytes: 1 << 20,
    truncates: false,
  });
  const program = new Program();
  program.write(output, { stream: 0, size: 500_000 });
  expect([output.end, output.overflowed]).toEqual([PAGE_BYTES, false]);
  await expect.poll(() => output.hasRoom()).toBe(true);
  program.write(output, { stream: 0, size: 500_000 - PAGE_BYTES });
  expect([output.outOfBudget, output.overflowed]).toEqual([true, true]);
  expect(program.read(output, 0)).toEqual([[3 * PAGE_BYTES, 500_000]]);
});

test("a result whose streams alternate often is delivered whole, with no second copy where memory is short", () => {
  const budget = new Budget(4 << 20);
  const output = new CapturedOutput(budget, slots.allocate(), { maxBytes: 2 << 20, truncates: false });
  const program = new Program();
  for (let count = 0; count < 2000; count++) program.write(output, { stream: count % 2, size: 1000 });
  output.seal();
  const { stdout, stderr } = output.deliver(new Call());
  expect(budget.used).toBeLessThan(2_100_000);
  [stdout, stderr].forEach(({ views, cut }, stream) => {
    const wanted = CONTENT.subarray(0, 2_000_000).filter((_, i) => program.streams[i] === stream);
    expect([Buffer.concat(views).equals(wanted), cut]).toEqual([true, undefined]);
  });
});

test("streams that alternate byte by byte are charged for, and stay within the budget", () => {
  const budget = new Budget(4 * PAGE_BYTES);
  const output = new StreamedOutput(budget, slots.allocate(), { windowBytes: 1e9, retainBytes: 1e9, lossless: false });
  const program = new Program();
  for (let count = 0; count < 100_000; count++) program.write(output, { stream: count % 2, size: 1 });
  expect(output.end).toBe(100_000);
  expect(budget.used).toBeLessThan(budget.limit);
});
