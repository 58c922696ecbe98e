// The oldest kernel that the agent claims, and the newest that Debian has.
import { debianKernel, parseArchitecture } from "@guestwire/image";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { BUSYBOX_LACKS, bootBusyboxImage } from "../test/busybox-image.ts";
import { describeContainment } from "../test/containment.ts";
import { expectConformance, expectPowerOff, expectRestart, sh } from "../test/guest.ts";
import type { QemuVM } from "./index.ts";

/** The groups of conformance cases that lean on the kernel. The others try the wire, or the agent's own records. */
const select = [
  ...["outlive", "terminal", "children", "limits", "resources", "files", "tunnel", "stats", "restored"],
  ...["exit", "signal", "cancel", "timeout", "input", "output", "start-failure", "user", "sessions"],
];

describe.for([
  { suite: "bullseye", release: /^5\.10\./ },
  { suite: "trixie-backports", release: /^([7-9]|\d\d)\./ },
])("on the kernel of Debian $suite", ({ suite, release }) => {
  let vm: QemuVM;
  beforeAll(async () => {
    vm = await bootBusyboxImage(await debianKernel(parseArchitecture(), undefined, suite));
  });
  afterAll(() => vm?.dispose());

  test("--check finds nothing lacking", async () => {
    expect(await sh(vm, "uname -r")).toMatch(release);
    const report = await sh(vm, "/opt/guestwire/bin/guestwire-agent --check --cgroup-root /sys/fs/cgroup");
    expect(report).not.toMatch(/missing/i);
  });

  test("the conformance cases that depend on the kernel pass", { timeout: 3_600_000 }, () =>
    expectConformance(vm, { select, lacks: BUSYBOX_LACKS }),
  );

  describeContainment(() => vm);

  test("after kill -9 of the keeper, the agent returns and says interrupted", () => expectRestart(vm));

  test("Shutdown powers off", () => expectPowerOff(vm));
});
