import { copyFile, mkdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { debianKernel, parseArchitecture, runOnHost } from "@guestwire/image";
import { folderForTest } from "@guestwire/testing/scoped";

/**
 * Returns the path of a copy of the default kernel that lacks the modules whose file names match `pattern`, as in `find
 * -name`.
 */
export async function kernelWithout(pattern: string): Promise<string> {
  const original = await debianKernel(parseArchitecture());
  const root = folderForTest();
  const kernel = join(root, "boot", basename(original));
  await mkdir(join(root, "boot"));
  await copyFile(original, kernel);
  await runOnHost(["cp", "-rs", join(original, "../../lib"), root]);
  await runOnHost(["find", root, "-name", pattern, "!", "-type", "d", "-delete"]);
  return kernel;
}
