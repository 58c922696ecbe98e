import { expect, test } from "vitest";
import { SharedMemory } from "../memory/shared-memory.ts";
import { ConnectionTable, REMEMBERED_CONNECTIONS } from "./connection-table.ts";

const tableIn = (memory = new SharedMemory()) => new ConnectionTable(memory.ledger("connections"));

test("it knows its own connections and calls, and no other table's with the same number", () => {
  const [table, other] = [tableIn(), tableIn()];
  const own = table.add();
  own.noteCall(7);
  expect([0, 7, 8].map((call) => table.lacks(own.name, call))).toEqual([false, false, true]);
  expect([other.add(), other.add()].map(({ name }) => table.lacks(name, 0))).toEqual([true, true]);
  expect([0, 11, 13].map((length) => table.lacks(new Uint8Array(length), 0))).toEqual([true, true, true]);
});

test("an open connection is kept however many follow, and a closed one that is too old does not count as a restore", () => {
  const memory = new SharedMemory();
  const table = tableIn(memory);
  const [open, closed] = [table.add(), table.add()];
  closed.close();
  for (let count = 0; count < 2 * REMEMBERED_CONNECTIONS; count++) table.add().close();
  expect([table.lacks(open.name, 0), table.lacks(open.name, 1)]).toEqual([false, true]);
  expect(table.lacks(closed.name, 1)).toBe(false);
  expect(memory.ledger("connections").length).toBe(256 * 1024);
});

test("the next serving process goes on from the last number", () => {
  const memory = new SharedMemory();
  const before = tableIn(memory).add();
  const table = tableIn(new SharedMemory(memory.files));
  const after = table.add();
  expect([before, after].map(({ name }) => table.lacks(name, 0))).toEqual([false, false]);
});

test("a table that is full of open connections gives a new one no name", () => {
  const table = tableIn();
  const all = Array.from({ length: REMEMBERED_CONNECTIONS }, () => table.add());
  expect(table.add()).toBeUndefined();
  all[5].close();
  expect(table.lacks(table.add().name, 0)).toBe(false);
});
