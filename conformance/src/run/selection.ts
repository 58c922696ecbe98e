import picomatch from "picomatch";
import { SetupError } from "../backend/adapter.ts";

/**
 * Returns the names that match any of `globs`. A glob that names a folder matches everything in it. A glob that matches
 * nothing is an error, so that a misspelt name cannot look like a clean run.
 */
export function matching(globs: readonly string[], names: readonly string[], role: string): Set<string> {
  return new Set(
    globs.flatMap((glob) => {
      const isMatch = picomatch([glob, `${glob.replace(/\/$/, "")}/**`].filter(Boolean), { nonegate: true });
      const found = glob === "" ? [] : names.filter((name) => isMatch(name));
      if (found.length === 0) throw new SetupError(`${role} "${glob}" matches no case: --list shows their names`);
      return found;
    }),
  );
}

export function selectCases<C extends { name: string }>(
  cases: readonly C[],
  { select = [], skip = [] }: { select?: readonly string[]; skip?: readonly string[] },
): C[] {
  const names = cases.map(({ name }) => name);
  const wanted = select.length > 0 ? matching(select, names, "the glob") : new Set(names);
  const unwanted = matching(skip, names, "the glob to skip");
  return cases.filter(({ name }) => wanted.has(name) && !unwanted.has(name));
}

/** A known-failures file has one glob a line. `#` begins a comment. */
export function parseKnownFailures(text: string): string[] {
  return text
    .split("\n")
    .map((line) => line.replace(/#.*/s, "").trim())
    .filter(Boolean);
}
