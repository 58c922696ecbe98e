// Option names from `node:child_process` and other libraries that are spelt too differently from ours to match.
const OTHER_NAMES = new Map([
  ["uid", "user"],
  ["gid", "user"],
  ["group", "user"],
  ["input", "stdin"],
  ["maxbuffer", "maxOutputBytes"],
  ["deadline", "timeoutMs"],
  ["argv", "args"],
  ["cmd", "command"],
  ["dir", "cwd"],
  ["workdir", "cwd"],
  ["recursive", "createParents"],
  ["force", "ignoreMissing"],
]);

/** Returns the name in `known` that a caller who wrote `name` most likely meant. */
export function nearestName(name: string, known: readonly string[]): string {
  const given = name.slice(0, 64).toLowerCase().replaceAll(/[-_]/g, "");
  const ours = OTHER_NAMES.get(given);
  if (ours && known.includes(ours)) return ours;
  const distances = known.map((each) => distance(given, each.toLowerCase()));
  return known[distances.indexOf(Math.min(...distances))] as string;
}

/** Returns a distance from 0 to 1. It is halved if one name extends the other, as `memoryBytes` extends `memory`. */
function distance(given: string, known: string): number {
  const share = edits(given, known) / Math.max(given.length, known.length);
  return known.includes(given) || given.startsWith(known) ? share / 2 : share;
}

/** The Levenshtein distance. */
function edits(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let done = 0; done < from.length; done++) {
    const next = [done + 1];
    for (let at = 0; at < to.length; at++) {
      const replaced = (row[at] as number) + Number(from[done] !== to[at]);
      next.push(Math.min(replaced, (row[at + 1] as number) + 1, (next[at] as number) + 1));
    }
    row = next;
  }
  return row[to.length] as number;
}
