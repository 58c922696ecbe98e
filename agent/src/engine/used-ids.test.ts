import { expect, test } from "vitest";
import { Budget } from "../memory/budget.ts";
import { SharedMemory } from "../memory/shared-memory.ts";
import { UsedIds } from "./used-ids.ts";

const ids = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);

test("generated ids are forgotten in time, chosen ones never, and both can be stored", async () => {
  const budget = new Budget(1e9);
  const used = new UsedIds(budget, new SharedMemory(), 50);
  const [chosen, generated] = [ids("chosen", 20_000), ids("generated", 20_000)];
  for (const [index, id] of chosen.entries()) {
    used.add(id, index, true);
    used.add(generated[index], -1, false);
  }
  const copy = new UsedIds(new Budget(1e9), new SharedMemory(), 600_000);
  for (const kind of [true, false]) for (const block of used.export(kind)) copy.import(block, kind);
  expect(generated.filter((id) => copy.get(id) !== -1)).toEqual([]);

  const charged = budget.used;
  await expect.poll(() => used.size).toBe(chosen.length);
  expect(budget.used).toBe(charged / 2);
  expect(generated.filter((id) => used.get(id) !== undefined)).toEqual([]);
  for (const table of [used, copy]) expect(chosen.filter((id, index) => table.get(id) !== index)).toEqual([]);
});

test("once ids fill their share of the budget, another chosen one is refused", () => {
  const budget = new Budget(120_000);
  const used = new UsedIds(budget, new SharedMemory(), 600_000);
  for (const id of ids("chosen", 1000)) {
    used.admitChosen();
    used.add(id, 0, true);
  }
  expect(() => used.admitChosen()).toThrow("1000 used ids fill a third of memory_budget_bytes");
});
