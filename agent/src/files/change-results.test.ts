import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Fault } from "../fault.ts";
import { Budget } from "../memory/budget.ts";
import { SharedMemory } from "../memory/shared-memory.ts";
import { ChangeResults } from "./change-results.ts";

const MiB = 1024 * 1024;
const { idMemoryMs } = DEFAULT_LIMITS;
const never = () => expect.unreachable("the change was made again");
const codeOf = (answer) =>
  answer.then(
    () => "answered",
    ({ code }) => code,
  );

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "performance"] }));
afterEach(() => void vi.useRealTimers());

function start(memory = new SharedMemory()) {
  const budget = new Budget(MiB);
  return {
    budget,
    memory,
    changeResults: new ChangeResults({ budget, memory, limits: DEFAULT_LIMITS, instanceId: "this" }),
  };
}

test("ids are never evicted: new changes are refused until the old ids expire", async () => {
  const { budget, changeResults } = start();
  const change = (index, make = async () => ({})) =>
    codeOf(changeResults.once({ id: `id-${index}`, subject: "move" }, make));
  let count = 0;
  while ((await change(count)) === "answered") count++;
  expect(count).toBeGreaterThan(10_000);
  expect(budget.used).toBeLessThan(MiB / 3);
  vi.advanceTimersByTime(idMemoryMs);
  for (let index = 0; index < count; index++) expect(await change(index, never)).toBe("answered");
  expect(await change(count, never)).toBe("QUOTA_EXCEEDED");
  vi.advanceTimersByTime(idMemoryMs / 5);
  expect(budget.used).toBe(0);
  expect(await change(count)).toBe("answered");
});

test("the details of old answers are evicted for live work, and a repeat then says how the change ended", async () => {
  const { budget, changeResults } = start();
  const write = (id, make = never) => changeResults.once({ id, subject: "write", describesFile: true }, make);
  const failure = new Fault("NOT_FOUND", "no folder", { errno: "ENOENT" });
  await write("made", async () => ({ file: { name: "é", size: 5n } }));
  await codeOf(write("failed", () => Promise.reject(failure)));
  const name = "x".repeat(150);
  for (let index = 0; index < 300; index++) await write(`id-${index}`, async () => ({ file: { name } }));
  expect(await write("made")).toMatchObject({ file: { name: "é", size: 5n } });
  await expect(write("failed")).rejects.toMatchObject({
    code: "NOT_FOUND",
    message: "no folder",
    facts: failure.facts,
  });

  expect(budget.fits(MiB - 32 * 1024, "admission")).toBe(true);
  await expect(write("made")).rejects.toMatchObject({ code: "EXPIRED", message: expect.stringContaining("was made") });
  await expect(write("failed")).rejects.toMatchObject({
    code: "EXPIRED",
    message: expect.stringContaining('"failed" failed'),
  });
  expect(await write("id-299")).toMatchObject({ file: { name } });
});

test("a refusal for lack of room does not use up the id", async () => {
  const { budget, changeResults } = start();
  expect(await codeOf(changeResults.once({ id: "a" }, () => Promise.reject(budget.shortage(1, "this"))))).toBe(
    "QUOTA_EXCEEDED",
  );
  expect(await codeOf(changeResults.once({ id: "a" }, async () => ({})))).toBe("answered");
});

test("the next serving process has every answer, is charged the same, and forgets them on time", async () => {
  const first = start();
  const write = ({ changeResults }, index, make = never) =>
    changeResults.once({ id: `id-${index}`, subject: "write", describesFile: true }, make);
  for (let index = 0; index < 6000; index++) await write(first, index, async () => ({ file: { name: `${index}` } }));
  vi.clearAllTimers();
  vi.advanceTimersByTime(idMemoryMs / 2);

  const next = start(new SharedMemory(first.memory.files));
  expect(next.budget.used).toBe(first.budget.used);
  vi.advanceTimersByTime(idMemoryMs / 2);
  for (let index = 0; index < 6000; index++) expect((await write(next, index)).file.name).toBe(`${index}`);
  vi.advanceTimersByTime(idMemoryMs / 5);
  expect(next.budget.used).toBe(0);
});
