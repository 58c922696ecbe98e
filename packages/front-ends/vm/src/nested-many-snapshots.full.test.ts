// SNAPSHOT_RESTORES sets the number of restores, and SNAPSHOT_SEED picks other choices. A seed does not fix the timing.
import { startRelay } from "@guestwire/conformance/relay";
import { Dice } from "@guestwire/testing/dice";
import { expect, onTestFinished, test } from "vitest";
import { BUSYBOX, CLOUD_HYPERVISOR, describeOn, FIRECRACKER } from "../test/nested/hypervisors.ts";
import { InnerGuest } from "../test/nested/inner-guest.ts";
import { type Sequel, SnapshotCycle } from "../test/nested/snapshot-cycle.ts";

const SEED = Number(process.env.SNAPSHOT_SEED ?? 1);
const SEQUELS: Sequel[] = ["go on", "restore at once", "restore at once", "roll back", "roll back"];
const MEMORY_MIB = 256;

for (const [hypervisor, usualCount] of [
  [FIRECRACKER, 100],
  [CLOUD_HYPERVISOR, 6],
] as const) {
  const restores = Number(process.env.SNAPSHOT_RESTORES ?? usualCount);

  describeOn(hypervisor, { busybox: BUSYBOX }, (installation) => {
    const title = `${restores} snapshots and restores under streams, input and retries lose, double and invent nothing`;
    test(title, { timeout: 600_000 + restores * 120_000 }, async () => {
      expect(restores, "SNAPSHOT_RESTORES").toBeGreaterThan(0);
      const guest = await InnerGuest.boot(installation, "busybox", MEMORY_MIB);
      const relay = await startRelay(guest.target);
      onTestFinished(() => relay.close());
      const rig = { guest, relay, vm: await guest.connect({}, relay.target) };
      const plan = new Dice(SEED, 0);
      for (let number = 1, restored = 0; restored < restores; number++) {
        const picked = plan.pick(SEQUELS);
        // By chance a short series could have no rollback.
        const sequel = number === 1 ? "roll back" : picked;
        const calls = await new SnapshotCycle(
          rig,
          number,
          sequel,
          (purpose) => new Dice(SEED, number * 10 + purpose),
        ).run();
        if (sequel !== "go on") restored++;
        console.log(
          `seed ${SEED}, cycle ${number}, ${sequel}: ${calls.succeeded} succeeded, ${calls.interrupted} interrupted`,
        );
      }
    });
  });
}
