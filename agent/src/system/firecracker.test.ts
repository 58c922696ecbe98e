import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { isFirecrackerOnX64 } from "./firecracker.ts";

interface Guest {
  acpi?: string;
  pidNamespace?: number;
}

test.for<[string, Guest, boolean]>([
  ["Firecracker", { acpi: "FIRECK" }, true],
  ["a container in Firecracker", { acpi: "FIRECK", pidNamespace: 4026532201 }, false],
  ["QEMU", { acpi: "BOCHS " }, false],
  ["Cloud Hypervisor", { acpi: "CLOUDH" }, false],
  ["a guest that has no ACPI", {}, false],
])("whether a reboot ends the machine: %s", async ([, { acpi, pidNamespace = 4026531836 }, expected]) => {
  const root = await mkdtemp(join(tmpdir(), "guestwire-test-"));
  onTestFinished(() => rm(root, { recursive: true }));
  for (const folder of ["proc/self/ns", "sys/firmware/acpi/tables"]) {
    await mkdir(join(root, folder), { recursive: true });
  }
  await symlink(`pid:[${pidNamespace}]`, join(root, "proc/self/ns/pid"));
  if (acpi) await writeFile(join(root, "sys/firmware/acpi/tables/FACP"), `FACP\x14\x01\0\0\x06\0${acpi}TABLE_ID`);
  expect(isFirecrackerOnX64(root)).toBe(expected && process.arch === "x64");
});
