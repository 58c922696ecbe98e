// Compiles a bundle's two static programs into dist/native/. Arguments name the architectures; the default is this
// machine's.
import { execFileSync } from "node:child_process";
import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { architecturesToBuild, C_FLAGS, compilerFor } from "./compiler.ts";

const PROGRAMS = {
  "guestwire-init": ["main.c", "modules.c", "prepare.c", "supervise.c"],
  "guestwire-launcher": ["launcher.c"],
};

for (const arch of architecturesToBuild()) {
  const folder = `dist/native/linux-${arch}`;
  mkdirSync(folder, { recursive: true });
  for (const [name, files] of Object.entries(PROGRAMS)) {
    const output = join(folder, name);
    const sources = files.map((file) => join("agent/init", file));
    const link = ["-static", "-s", "-Wl,--gc-sections", "-o", `${output}.new`];
    execFileSync(compilerFor(arch), [...C_FLAGS, ...sources, ...link], { stdio: "inherit" });
    renameSync(`${output}.new`, output);
  }
}
