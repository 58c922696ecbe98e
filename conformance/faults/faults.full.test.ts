// Each planted fault must fail its case in every run, and that case must pass without the fault.
// GUESTWIRE_FAULT_RUNS sets the count of runs. Choose faults with vitest's -t, by their name or that of their list.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildExampleBackend, startExampleBackend } from "@guestwire/testing/peers";
import { afterAll, beforeAll, describe, test, vi } from "vitest";
import { type CaseResult, runConformance } from "../src/index.ts";
import { withBackend } from "./harness/plant.ts";
import { faultLists } from "./index.ts";

const RUNS = Number(process.env.GUESTWIRE_FAULT_RUNS ?? 10);
if (!Number.isInteger(RUNS) || RUNS < 1) throw new Error("GUESTWIRE_FAULT_RUNS must be a whole number, 1 or more");
const TOKEN = "the-token-of-a-planted-fault";

// Many cases catch a fault by a wait that runs out. So a fault's runs go side by side, and the waits do not grow with the
// load. The run with no fault goes beside them, which shows that the waits were long enough.
const PATIENCE = 3;
vi.setConfig({ maxConcurrency: 3, testTimeout: 1_800_000 });
// Each run listens for rejections of its own.
process.setMaxListeners(0);

let folder: string;
beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "sound-backend-"));
  await buildExampleBackend(join(folder, "backend"));
});
afterAll(() => rm(folder, { recursive: true, force: true }));

describe.concurrent.each(Object.entries(faultLists))("%s", (_, list) => {
  for (const fault of list) {
    const { name, caughtBy } = fault;
    test(`a backend that ${name} fails ${caughtBy}`, async ({ expect }) => {
      await withBackend(fault, async (binary) => {
        const binaries = [join(folder, "backend"), ...Array(RUNS).fill(binary)];
        const [sound, ...faulty] = await Promise.all(binaries.map((each) => runCase(each, caughtBy)));
        expect(sound?.verdict, `with no fault: ${sound?.reason}`).toBe("passed");
        expect(faulty.map((result) => result?.verdict)).toEqual(Array(RUNS).fill("failed"));
      });
    });
  }
});

/** Each run has a new backend, so that no run depends on what an earlier one left. */
async function runCase(binary: string, name: string): Promise<CaseResult | undefined> {
  const backend = await startExampleBackend({ binary, token: TOKEN, isolated: true });
  try {
    const { target } = backend;
    const report = await runConformance({
      backend: { target, token: TOKEN },
      select: [name],
      exclusive: true,
      slow: true,
      patience: PATIENCE,
    });
    return report.results.find((result) => result.name === name);
  } finally {
    await backend.stop();
  }
}
