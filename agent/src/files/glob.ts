// Compiles a request's globs, and turns a bad one into INVALID_ARGUMENT. The matching is in the protocol package,
// because the client needs it too.
import type { ByteString } from "@guestwire/linux";
import { GlobError, Globs } from "@guestwire/protocol";
import { Fault, quote } from "../fault.ts";
import { toByteString, toText } from "./byte-strings.ts";

/** Compiles a list such as FindRequest's `globs` or `excludes`. An empty list matches nothing. */
export function compileGlobs(field: string, globs: string[]): Globs {
  return checked(field, () => Globs.ofList(globs.map(toByteString), (glob) => `${quote(toText(glob))} in ${field}`));
}

/** Compiles a `path` that is itself a glob. */
export function compilePathGlob(glob: ByteString): Globs {
  return checked("path", () => Globs.ofPath(glob, quote(toText(glob))));
}

function checked(field: string, compile: () => Globs): Globs {
  try {
    return compile();
  } catch (error) {
    throw error instanceof GlobError ? new Fault("INVALID_ARGUMENT", `the glob ${error.message}`, { field }) : error;
  }
}
