import { join } from "node:path";

declare const GUESTWIRE_BUNDLED: true | undefined;

/** The path of a file in dist/, whether the caller runs from there or from source. */
export function builtFile(name: string): string {
  return join(import.meta.dirname, typeof GUESTWIRE_BUNDLED === "undefined" ? "../../../../dist" : "", name);
}
