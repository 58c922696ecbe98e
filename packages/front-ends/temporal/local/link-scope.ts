import { mkdirSync, readdirSync, renameSync, symlinkSync, unlinkSync } from "node:fs";
import { join } from "node:path";

/**
 * Makes each package of the scope folder `source` appear in the scope folder `destination`, by a link of its own. One
 * link to the whole scope would not do: `npm install` follows it, and deletes the packages in `source` as extraneous.
 */
export function linkScope(source: string, destination: string): void {
  try {
    unlinkSync(destination);
  } catch {
    // It is missing or is a folder. Only a link has to go, since the new links would be written through it.
  }
  mkdirSync(destination, { recursive: true });
  for (const name of readdirSync(source)) {
    // The link is replaced by an atomic rename, since another task may be reading through it.
    const temporary = join(destination, `.link-${crypto.randomUUID()}`);
    symlinkSync(join(source, name), temporary);
    renameSync(temporary, join(destination, name));
  }
}
