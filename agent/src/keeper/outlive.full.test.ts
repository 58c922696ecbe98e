import { test } from "vitest";
import { runUnderKills } from "../../test/outlive/run.ts";

const MiB = 1024 * 1024;
const SEEDS = (process.env.OUTLIVE_SEEDS ?? "1,2").split(",").map(Number);

test.each(SEEDS)(
  "256 MiB through cat, a terminal and 1,000 commands outlive 200 kills, with seed %i",
  { timeout: 1_800_000 },
  (seed) => runUnderKills({ seed, steps: 200, catBytes: 256 * MiB, commands: 1000, stateDir: seed % 2 === 0 }),
);
