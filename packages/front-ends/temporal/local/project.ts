import { cp, mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { installSdk } from "./sdk.ts";

const ROOT = join(import.meta.dirname, "../../../..");

/**
 * Sets up `folder` like a user's project, with the built guestwire and all of Temporal's SDK installed. guestwire is
 * copied and not linked, because through a symbolic link it would look for its peer dependencies in the checkout.
 */
export async function installInto(folder: string): Promise<void> {
  const sdk = await installSdk("temporal-sdk", join(ROOT, "examples/temporal"));
  const modules = join(folder, "node_modules");
  await mkdir(modules, { recursive: true });
  await symlink(sdk, join(modules, "@temporalio"));
  for (const name of ["package.json", "dist"])
    await cp(join(ROOT, name), join(modules, "guestwire", name), { recursive: true });
  await writeFile(join(folder, "package.json"), '{ "type": "module" }\n');
}
