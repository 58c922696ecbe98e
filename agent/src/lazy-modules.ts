import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { builtFile } from "@guestwire/linux";
import { homeOf } from "@guestwire/protocol/bundle";

/** The large libraries that few agents need. Each is built as a file of its own. */
interface Parts {
  re2: typeof import("./ready/re2.ts");
  emulator: typeof import("./emulator/emulator.ts");
}

export function loadLazyModule<Name extends keyof Parts>(name: Name): Parts[Name] {
  const path = builtFile(`guestwire-agent-${name}.cjs`);
  // An upgrade moves the folder that this process was started from.
  return createRequire(path)(existsSync(path) ? path : homeOf(path));
}
