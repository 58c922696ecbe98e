import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { WriteScheduler } from "./write-scheduler.ts";

function threeWrites() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const turns = new WriteScheduler();
  const begun = [];
  const take = (name) => turns.take((over) => begun.push({ name, over }));
  for (const name of "abc") take(name);
  return { take, begun, names: () => begun.map(({ name }) => name).join("") };
}

test("writes go in order, one at a time, and never in the event loop pass in which the last one ended", async () => {
  const { take, begun, names } = threeWrites();
  await setImmediate();
  expect(names()).toBe("a");
  begun[0].over();
  take("a");
  expect(names()).toBe("a");
  await setImmediate();
  expect(names()).toBe("ab");
});

test("a write that is stuck lets all the others go, and its late end starts no further write", async () => {
  const { take, begun, names } = threeWrites();
  vi.runOnlyPendingTimers();
  expect(names()).toBe("abc");
  await setImmediate();
  take("d");
  take("e");
  begun[0].over();
  await setImmediate();
  expect(names()).toBe("abcd");
});
