// Sets up tests on Firecracker and Cloud Hypervisor, and prepares the files that their guests boot from. The tests do
// not install these hypervisors: an environment variable gives the path of each.
import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { runCliInShell } from "@guestwire/testing";
import { afterAll, beforeAll, beforeEach, describe, expect } from "vitest";
import type { QemuVM } from "../../src/index.ts";
import { withRoot, writeBusybox, writeSettings } from "../images.ts";
import { recipe } from "./recipes.ts";
import { bootVmHost, NO_VM_HOST } from "./vm-host.ts";

export interface Hypervisor {
  /** Its heading in docs/hypervisors.md. */
  name: string;
  program: string;
  /** The environment variable that holds the path of a static build of the hypervisor. */
  variable: string;
}

export const FIRECRACKER: Hypervisor = {
  name: "Firecracker",
  program: "firecracker",
  variable: "GUESTWIRE_TEST_FIRECRACKER",
};

export const CLOUD_HYPERVISOR: Hypervisor = {
  name: "Cloud Hypervisor",
  program: "cloud-hypervisor",
  variable: "GUESTWIRE_TEST_CLOUD_HYPERVISOR",
};

export interface GuestImage {
  /** Fills the root folder. */
  write(root: string): Promise<void>;
  /** Gives the path of a kernel to use in place of the default one. */
  kernel?(): Promise<string>;
}

export const BUSYBOX: GuestImage = { write: writeBusybox };

/** A hypervisor, and the VM host that has it. Each image's `kernel` and `rootfs.ext4` are in /images/NAME. */
export interface Installation {
  hypervisor: Hypervisor;
  host: QemuVM;
}

/** Declares tests that share one VM host. Without the hypervisor, each is reported as skipped, with the reason. */
export function describeOn(
  hypervisor: Hypervisor,
  images: Record<string, GuestImage>,
  declareTests: (installation: Installation) => void,
): void {
  const path = process.env[hypervisor.variable];
  const lack =
    NO_VM_HOST ?? (path ? undefined : `set ${hypervisor.variable} to a static build of ${hypervisor.program}`);
  const installation = { hypervisor } as Installation;
  describe(hypervisor.name, () => {
    beforeEach(({ skip }) => skip(lack !== undefined, `not run: ${lack}`));
    beforeAll(async () => {
      if (lack) return console.warn(`The tests on ${hypervisor.name} are not run: ${lack}`);
      installation.host = await withRoot(async (folder) => {
        const files = { [`/usr/bin/${hypervisor.program}`]: resolve(path as string) };
        for (const [name, image] of Object.entries(images)) {
          await prepare(image, join(folder, name));
          for (const file of ["kernel", "rootfs.ext4"]) files[`/images/${name}/${file}`] = join(folder, name, file);
        }
        return bootVmHost(files);
      });
    });
    afterAll(() => installation.host?.dispose());
    declareTests(installation);
  });
}

/** These commands boot nothing, so they run on this machine, where they are quick. */
async function prepare(image: GuestImage, folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  await image.write(join(folder, "rootfs"));
  await writeSettings(join(folder, "rootfs"));
  let commands = recipe("A kernel and a disk").join("");
  const KERNEL = (await image.kernel?.()) ?? "";
  if (KERNEL) commands = commands.replace("guestwire kernel", '$& --kernel "$KERNEL"');
  const { code, stderr } = await runCliInShell(`set -e\n${commands}`, { cwd: folder, env: { KERNEL }, input: "" });
  expect(code, stderr).toBe(0);
}
