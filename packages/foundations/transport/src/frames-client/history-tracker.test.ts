import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { HistoryTracker } from "./history-tracker.ts";

const greeted = (instanceId, name) => new HistoryTracker({ instanceId, connectionName: Buffer.from(name) });
const toldUnder = (instanceId) =>
  greeted(instanceId, "").history?.connections.map(({ name }) => Buffer.from(name).toString()) ?? [];

test("of two clones that greet at the same moment, the second is told of the first", () => {
  const instanceId = randomUUID();
  greeted(instanceId, "first");
  expect(toldUnder(instanceId)).toEqual(["first"]);
});

test("a connection that others have evicted is recorded again at its next call", () => {
  const instanceId = randomUUID();
  const [, second] = Array.from({ length: 20 }, (_, index) => greeted(instanceId, String(index)));
  expect(toldUnder(instanceId)).toHaveLength(16);
  expect(toldUnder(instanceId).slice(0, 2)).toEqual(["0", "5"]);
  second.register();
  expect(toldUnder(instanceId).at(-1)).toBe("1");
});

test("a backend that changes its id for ever evicts no other backend", () => {
  const [honest, restless] = [randomUUID(), randomUUID()];
  greeted(honest, "kept");
  const tracker = greeted(restless, "restless");
  for (let count = 0; count < 20_000; count++) tracker.renewed(`${restless}-${count}`);
  expect([toldUnder(honest), toldUnder(`${restless}-19992`), toldUnder(restless)]).toEqual([
    ["kept"],
    ["restless"],
    [],
  ]);
});
