import { test } from "vitest";
import { BUSYBOX_LACKS } from "../test/busybox-image.ts";
import { expectConformance } from "../test/guest.ts";
import { BUSYBOX, CLOUD_HYPERVISOR, describeOn, FIRECRACKER } from "../test/nested/hypervisors.ts";
import { InnerGuest } from "../test/nested/inner-guest.ts";

for (const hypervisor of [FIRECRACKER, CLOUD_HYPERVISOR]) {
  describeOn(hypervisor, { busybox: BUSYBOX }, (installation) => {
    test("the conformance suite passes", { timeout: 3 * 3_600_000 }, async () => {
      const { target } = await InnerGuest.boot(installation, "busybox");
      await expectConformance({ target, consoleTail: () => "see below" }, { lacks: BUSYBOX_LACKS });
    });
  });
}
