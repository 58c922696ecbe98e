import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Budget } from "../budget.ts";
import { PAGE_BYTES } from "../byte-queue.ts";
import { CapturedOutput } from "./captured.ts";
import { StreamedOutput } from "./streamed.ts";

const NAMES = ["stdout", "stderr"];
const CONTENT = Buffer.from(Array.from({ length: 4 << 20 }, (_, i) => (i * 31 + (i >> 8) * 7 + (i >> 16)) & 255));
const size = fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 100_000 }), fc.constant(PAGE_BYTES));
const write = fc.record({ op: fc.constant("write"), stream: fc.nat(1), size });

/** The model: byte N of the log is CONTENT[N], and `streams[N]` says whose it is. */
class Program {
  streams = new Uint8Array(CONTENT.length);
  written = 0;

  write(output, { stream, size }) {
    const end = this.written + size;
    const read = (into, offset, length) => {
      const count = CONTENT.copy(into, offset, this.written, Math.min(end, this.written + length));
      this.streams.fill(stream, this.written, this.written + count);
      this.written += count;
      return count;
    };
    while (this.written < end && output.hasRoom()) output.fill(NAMES[stream], { read });
  }

  /** Checks every piece from `cursor` on, and returns the gaps. */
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
  fc.record({ op: fc.constantFrom("attach", "detach", "shed"), at: fraction }),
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
        const output = new StreamedOutput(budget, options);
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
          } else if (each.op === "shed") {
            output.shed();
            historyWhole = false;
          }
          expect(output.end).toBe(program.written);
          expect(output.retainedFrom).toBeLessThanOrEqual(safeFrom ?? output.end);
          if (historyWhole)
            expect(output.retainedFrom).toBe(
              Math.max(0, Math.min(safeFrom ?? Infinity, output.end - options.retainBytes)),
            );
          expect(budget.used).toBeLessThanOrEqual(
            Math.min(limit, output.end - output.retainedFrom + 2 * PAGE_BYTES) + 8 * steps.length,
          );
        }
        output.seal();
        expect(program.read(output, 0, 50_000)).toEqual(output.retainedFrom > 0 ? [[0, output.retainedFrom]] : []);
        output.abandon();
        output.shed();
        expect(budget.used).toBe(0);
      },
    ),
    400,
  );
});

test("a captured log keeps its head, or its head and tail, and says exactly what is cut from each stream", () => {
  check(
    fc.property(fc.nat(300_000), fc.boolean(), fc.array(write, { maxLength: 20 }), (max, truncate, writes) => {
      const budget = new Budget(1e9);
      const output = new CapturedOutput(budget, max, truncate);
      const program = new Program();
      for (const each of writes) program.write(output, each);
      output.seal();
      const total = writes.reduce((sum, each) => sum + each.size, 0);
      const head = truncate ? Math.ceil(max / 2) : max;
      const gap = total > max ? [head, total - (max - head)] : [total, total];
      expect(program.read(output, 0)).toEqual(total > max ? [gap] : []);
      expect([output.lost, output.overflowed]).toEqual([total > max, total > max && !truncate]);

      const result = output.deliver();
      NAMES.forEach((name, stream) => {
        const part = (from, to) => CONTENT.subarray(from, to).filter((_, i) => program.streams[from + i] === stream);
        const [before, cut, after] = [part(0, gap[0]), part(gap[0], gap[1]), part(gap[1], total)];
        expect(result[name].bytes.equals(Buffer.concat([before, after]))).toBe(true);
        expect(result[name].cut).toEqual(cut.length > 0 ? { offset: before.length, bytes: cut.length } : undefined);
      });
      output.shed();
      expect(budget.used).toBe(0);
    }),
  );
});

test("a captured log that cannot grow overflows, and never blocks", () => {
  const output = new CapturedOutput(new Budget(3 * PAGE_BYTES), 1 << 20, false);
  const program = new Program();
  program.write(output, { stream: 0, size: 500_000 });
  expect(output.overflowed).toBe(true);
  expect(program.read(output, 0)).toEqual([[2 * PAGE_BYTES, 500_000]]);
});
