import { expect, test } from "vitest";
import { sh } from "../test/guest.ts";
import { INITS } from "../test/images.ts";
import { CLOUD_HYPERVISOR, describeOn, FIRECRACKER } from "../test/nested/hypervisors.ts";
import { InnerGuest } from "../test/nested/inner-guest.ts";

const IMAGES = Object.fromEntries(INITS.map(([, write], index) => [`init-${index}`, { write }]));

for (const hypervisor of [FIRECRACKER, CLOUD_HYPERVISOR]) {
  describeOn(hypervisor, IMAGES, (installation) => {
    test.for(INITS.map(([name], index) => [name, `init-${index}`]))(
      "under %s, Shutdown ends it",
      async ([name, image]) => {
        const guest = await InnerGuest.boot(installation, image);
        const vm = await guest.connect();
        expect((await sh(vm, "readlink /proc/1/exe")).endsWith("guestwire-init")).toBe(name === "guestwire-init");
        await vm.shutdown();
        expect(await guest.ended()).toMatchObject({ status: "exited", exit: { code: 0 } });
        // On Firecracker a panic ends the hypervisor too.
        expect(await guest.console()).not.toContain("Kernel panic");
      },
    );
  });
}
