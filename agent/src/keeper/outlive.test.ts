import { test } from "vitest";
import { runUnderKills } from "../../test/outlive/run.ts";

const MiB = 1024 * 1024;

// This is a short run. outlive.full.test.ts has the long one.
test("64 MiB through cat, a terminal and 250 commands outlive 50 kills", { timeout: 600_000 }, () =>
  runUnderKills({ seed: 1, steps: 50, catBytes: 64 * MiB, commands: 250, stateDir: false }),
);
