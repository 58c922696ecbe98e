import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { builtFile } from "@guestwire/linux";
import { homeOf } from "@guestwire/protocol/bundle";

/** Large libraries that few agents need. Each is built as a file of its own, and is loaded at its first use. */
interface LazyModules {
  re2: typeof import("./ready/re2.ts");
  emulator: typeof import("./emulator/emulator.ts");
}

export function loadLazyModule<Name extends keyof LazyModules>(name: Name): LazyModules[Name] {
  const path = builtFile(`guestwire-agent-${name}.cjs`);
  // An upgrade moves the folder that this process was started from, so the file may be at the bundle's usual path
  // instead.
  return createRequire(path)(existsSync(path) ? path : homeOf(path));
}
