// These tests simulate a takeover by opening a second SharedMemory on the same files. It sees what a new serving
// process would see if the first had died at that point.
import { randomBytes } from "node:crypto";
import { collectGarbage } from "@guestwire/linux";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { OutputLog } from "../engine/output/log.ts";
import { Budget } from "./budget.ts";
import { ByteQueue, UNCHARGED } from "./byte-queue.ts";
import { PAGE_BYTES } from "./pages.ts";
import { SharedMemory } from "./shared-memory.ts";

const MiB = 2 ** 20;
class Killed extends Error {}

test("values are as they were last set, however often they are taken over", () => {
  const key = fc.constantFrom("a", "b", "tab\tand\nnewline", "ü");
  const step = fc.oneof(
    { weight: 6, arbitrary: fc.record({ set: key, text: fc.string({ unit: "binary" }), times: fc.nat(20_000) }) },
    fc.record({ remove: key }),
    fc.constant({ takeOver: true }),
  );
  check(
    fc.property(fc.array(step, { maxLength: 40, size: "max" }), (steps) => {
      let memory = new SharedMemory();
      const model = new Map();
      for (const { set, text, times, remove } of [...steps, {}]) {
        if (set) {
          model.set(set, text.repeat(times));
          memory.values.set(set, model.get(set));
        } else if (remove) {
          model.delete(remove);
          memory.values.delete(remove);
        } else {
          memory = new SharedMemory(memory.files);
          memory.freeUnclaimed();
        }
      }
      expect(new Map(memory.values.entries(""))).toEqual(model);
    }),
    30,
  );
});

test("a value whose saving was cut short has its old content, and later ones are not harmed", () => {
  const first = new SharedMemory();
  first.values.set("key", "old");
  const { fill } = ByteQueue.prototype;
  let pages = 0;
  ByteQueue.prototype.fill = function (...args) {
    if (++pages === 3) throw new Killed();
    return fill.apply(this, args);
  };
  try {
    expect(() => first.values.set("key", "x".repeat(4 * PAGE_BYTES))).toThrow(Killed);
  } finally {
    ByteQueue.prototype.fill = fill;
  }
  new SharedMemory(first.files).values.set("other", 1);
  expect(new SharedMemory(first.files).values.entries("")).toEqual([
    ["key", "old"],
    ["other", 1],
  ]);
});

test("values that are set again and again take bounded memory, and return their charge", () => {
  const memory = new SharedMemory();
  const budget = new Budget(1e9);
  memory.values.chargeTo(budget);
  memory.values.set("oldest", "stays");
  for (let count = 0; count < 100_000; count++) memory.values.set(`key-${count % 100}`, "x".repeat(500));
  expect(memory.residentBytes).toBeLessThan(MiB);
  expect(memory.values.get("oldest")).toBe("stays");
  for (const key of memory.values.keys("")) memory.values.delete(key);
  expect(budget.used).toBe(0);
});

test("a log keeps each byte's stream, also of a read that the kernel finished and the process did not", () => {
  const size = fc.oneof(fc.nat(9), fc.nat(PAGE_BYTES));
  const read = fc.record({ stream: fc.constantFrom("stdout", "stderr"), size, dies: fc.boolean(), drop: size });
  check(
    fc.property(fc.array(read, { maxLength: 20 }), (reads) => {
      let memory = new SharedMemory();
      const { index } = memory.slots.allocate();
      let log = new OutputLog(UNCHARGED, memory.slots.at(index).queueAt(0));
      let written = "";
      for (const { stream, size, dies, drop } of reads) {
        const source = (page, length) => {
          page.bytes.fill(stream.at(-1), page.filled, page.filled + length);
          page.filled += length;
          written += stream.at(-1).repeat(length);
          if (dies) throw new Killed();
          return length;
        };
        if (dies) {
          expect(() => log.fillFrom(stream, source, size)).toThrow(Killed);
          memory = new SharedMemory(memory.files);
          log = new OutputLog(UNCHARGED, memory.slots.claim(index).queueAt(0));
          memory.freeUnclaimed();
        } else {
          log.fillFrom(stream, source, size);
          log.dropTo(Math.min(log.start + Math.floor(drop / 2), log.end));
        }
        const pieces = [...log.pieces(log.start)];
        expect(pieces.map(({ views }) => Buffer.concat(views)).join("")).toBe(written.slice(log.start));
        expect(pieces.map((piece) => piece.stream.at(-1).repeat(piece.bytes)).join("")).toBe(written.slice(log.start));
      }
    }),
  );
});

test("a page that was given back to the kernel is no longer held on the heap, and can be used again", async () => {
  const memory = new SharedMemory();
  const location = memory.slots.allocate().queueAt(0);
  const pages = Array.from({ length: 40 }, () => new WeakRef(location.pages.allocate(location.queueId, 0)));
  for (const page of pages) location.pages.free(page.deref());
  const countHeld = () => {
    collectGarbage();
    return pages.filter((page) => page.deref()).length;
  };
  await expect.poll(countHeld).toBe(0);

  const content = randomBytes(40 * PAGE_BYTES);
  const queue = new ByteQueue(UNCHARGED, location);
  queue.append(content);
  expect(Buffer.concat(queue.views(0, queue.end)).equals(content)).toBe(true);
});

test("what nobody claims goes back to the kernel, and a sealed queue keeps only its content", () => {
  const first = new SharedMemory();
  const [kept, forgotten] = [first.slots.allocate(), first.slots.allocate()];
  new ByteQueue(UNCHARGED, forgotten.queueAt(0)).append(Buffer.alloc(8 * MiB, 1));
  new ByteQueue(UNCHARGED, kept.queueAt(0)).append(Buffer.from("kept"));
  expect(first.residentBytes).toBeGreaterThan(8 * MiB);

  const second = new SharedMemory(first.files);
  const budget = new Budget(1e9);
  const queue = new ByteQueue(budget, second.slots.claim(kept.index).queueAt(0));
  second.freeUnclaimed();
  queue.seal();
  expect([Buffer.concat(queue.views(0, queue.end)).toString(), budget.used]).toEqual(["kept", 4096]);
  expect(second.residentBytes).toBeLessThan(MiB);
  expect(second.slots.allocate().index).toBe(forgotten.index);
});
