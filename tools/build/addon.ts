// Compiles the Node-API addon into dist/native/. Arguments name the architectures; the default is this machine's.
import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { architecturesToBuild, compileAddon } from "./compiler.ts";

for (const arch of architecturesToBuild()) {
  const folder = `dist/native/linux-${arch}`;
  const output = join(folder, "guestwire.node");
  mkdirSync(folder, { recursive: true });
  compileAddon(arch, `${output}.new`, ["-s"]);
  // A running agent has the old file mapped: replace it, never overwrite it.
  renameSync(`${output}.new`, output);
}
