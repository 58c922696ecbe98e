import { onTestFinished, test } from "vitest";
import { BUSYBOX_LACKS, bootBusyboxImage } from "../test/busybox-image.ts";
import { expectConformance } from "../test/guest.ts";

test("the whole conformance suite passes in a read-only image with no libc", { timeout: 3_600_000 }, async () => {
  const vm = await bootBusyboxImage();
  onTestFinished(() => vm.dispose());
  await expectConformance(vm, { lacks: BUSYBOX_LACKS });
});
