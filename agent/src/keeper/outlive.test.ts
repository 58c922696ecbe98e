import { test } from "vitest";
import { runUnderKills } from "../../test/outlive/run.ts";

const MiB = 1024 * 1024;
const seed = Number(process.env.OUTLIVE_SEED ?? 1);

test(
  `256 MiB through cat, a terminal and 1,000 commands outlive 200 kills, with seed ${seed}`,
  { timeout: 900_000 },
  () => runUnderKills({ seed, steps: 200, catBytes: 256 * MiB, commands: 1000, stateDir: seed % 2 === 0 }),
);
