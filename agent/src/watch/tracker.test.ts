import * as fs from "node:fs";
import { setImmediate } from "node:timers/promises";
import { fileCall, makeCalls } from "@guestwire/linux";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { inotifyInstances, pathsUnder, watchesForTest } from "../../test/watching.ts";

/** Paths use only two names, so that changes often hit the same path. Those under "../outside" are not watched. */
const path = fc
  .tuple(
    fc.constantFrom("", "", "", "../outside/"),
    fc.array(fc.constantFrom("a", "b"), { minLength: 1, maxLength: 3 }),
  )
  .map(([start, parts]) => start + parts.join("/"));

const CHANGES = {
  mkdir: (one) => fs.mkdirSync(one, { recursive: true }),
  write: (one) => fs.appendFileSync(one, "x"),
  chmod: (one) => fs.chmodSync(one, 0o755),
  remove: (one) => fs.rmSync(one, { recursive: true }),
  rename: (one, other) => fs.renameSync(one, other),
  exchange: (one, other) => makeCalls([fileCall.exchange(one, other)], undefined, "stop"),
};
const change = fc.tuple(fc.constantFrom("mkdir", "rename", ...Object.keys(CHANGES)), path, path, fc.nat(3));

test("whatever happens to a tree, its events add up to what it holds, and all its folders are watched", async () => {
  const { at, watch, watches, budget } = watchesForTest();
  for (const name of ["inside", "outside"]) fs.mkdirSync(at(name));
  const inside = (name) => at(`inside/${name}`);
  const reader = await watch({ path: at("inside"), recursive: true });
  reader.known.clear();
  let marks = 0;
  const applyAndCompare = async (changes) => {
    for (const [name, one, other, turns] of changes) {
      // Errors are ignored, because many random changes are impossible, such as renaming a path that does not exist.
      await (async () => CHANGES[name](inside(one), inside(other)))().catch(() => {});
      for (let turn = 0; turn < turns ** 3; turn++) await setImmediate();
    }
    const mark = `mark-${marks++}`;
    fs.writeFileSync(inside(mark), "");
    if ((await reader.until(`created ${mark}`)).some((line) => line.startsWith("overflow")))
      reader.known = new Set(pathsUnder(at("inside")));
    const paths = pathsUnder(at("inside"));
    expect([...reader.known].sort()).toEqual(paths);
    expect(inotifyInstances()).toEqual([1 + paths.filter((each) => each.endsWith("/")).length]);
  };
  let lastRun;
  const manyChanges = fc.array(change, { minLength: 20, maxLength: 200, size: "max" });
  await check(
    fc.asyncProperty(manyChanges, (changes) => {
      lastRun = applyAndCompare(changes);
      return lastRun;
    }),
    30,
  );
  // The property check can reach its time limit in the middle of a run, so wait for that run to finish.
  await lastRun;
  await watches.unwatch({ cursor: reader.cursor });
  expect(budget.used).toBe(0);
});
