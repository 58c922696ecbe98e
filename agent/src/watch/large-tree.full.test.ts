import { linkSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { inotifyInstances, pathsUnder, watchesForTest } from "../../test/watching.ts";

/** The default budget of a guest of 512 MiB, less what its kernel keeps. */
const BUDGET_BYTES = 110 * 1024 * 1024;

test("50,000 files in 5,000 folders are watched, reported and freed in a small guest's budget", async () => {
  const { at, watch, watches, budget } = watchesForTest({ memoryBudgetBytes: BUDGET_BYTES });
  mkdirSync(at("inside"));
  for (let index = 0; index < 4950; index++) {
    const folder = at(`tree/package-${index % 50}/module-number-${index}`);
    mkdirSync(folder, { recursive: true });
    writeFileSync(`${folder}/index.js`, "");
    for (let file = 0; file < 10; file++) linkSync(`${folder}/index.js`, `${folder}/source-file-${file}.js`);
  }
  const reader = await watch({ path: at("inside"), recursive: true });
  reader.known.clear();
  renameSync(at("tree"), at("inside/tree"));
  mkdirSync(at("inside/mark"));
  await reader.until("created mark/");
  expect([...reader.known].sort().join("\n") === pathsUnder(at("inside")).join("\n")).toBe(true);
  expect(budget.used).toBeLessThan(BUDGET_BYTES / 4);

  const second = await watch({ path: at("inside"), recursive: true });
  expect(inotifyInstances()).toEqual([5003, 5003]);
  writeFileSync(at("inside/tree/package-7/module-number-7/index.js"), "changed");
  await second.until("modified tree/package-7/module-number-7/index.js");
  for (const { cursor } of [reader, second]) await watches.unwatch({ cursor });
  expect([budget.used, inotifyInstances()]).toEqual([0, []]);
}, 300_000);
