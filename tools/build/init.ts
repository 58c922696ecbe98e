// Compiles the static programs into dist/native/: the keeper, and a bundle's init and launcher. Arguments name the
// architectures; the default is this machine's.
import { execFileSync } from "node:child_process";
import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { architecturesToBuild, C_FLAGS, compilerFor } from "./compiler.ts";

const PROGRAMS = {
  "guestwire-init": [
    "init/main.c",
    "init/etc-file.c",
    "init/modules.c",
    "init/names.c",
    "init/network.c",
    "init/prepare.c",
    "init/supervise.c",
  ],
  "guestwire-keeper": [
    "keeper/main.c",
    "keeper/children.c",
    "keeper/descriptors.c",
    "keeper/link.c",
    "keeper/server.c",
  ],
  "guestwire-launcher": ["init/launcher.c"],
};

for (const arch of architecturesToBuild()) {
  const folder = `dist/native/linux-${arch}`;
  mkdirSync(folder, { recursive: true });
  for (const [name, files] of Object.entries(PROGRAMS)) {
    const output = join(folder, name);
    const sources = files.map((file) => join("agent", file));
    const link = ["-static", "-pthread", "-s", "-Wl,--gc-sections", "-o", `${output}.new`];
    execFileSync(compilerFor(arch), [...C_FLAGS, ...sources, ...link], { stdio: "inherit" });
    renameSync(`${output}.new`, output);
  }
}
