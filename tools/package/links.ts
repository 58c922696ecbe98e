import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** The relative links, in the Markdown pages among `paths`, that lead to nothing among `paths`. All lie below `root`. */
export function brokenLinks(root: string, paths: string[]): string[] {
  const present = new Set(paths);
  const pages = paths.filter((path) => path.endsWith(".md"));
  if (!pages.includes("README.md")) throw new Error(`${root} has no README.md`);
  return pages.flatMap((page) => {
    const prose = readFileSync(join(root, page), "utf8").replace(/^```[\s\S]*?^```|`[^`\n]*`/gm, "");
    const targets = [...prose.matchAll(/\]\((?![a-z]+:|#)([^)#\s]+)/g)].map(([, target = ""]) => target);
    return targets
      .filter((target) => !present.has(join(dirname(page), target).replace(/\/$/, "")))
      .map((target) => `${page}: ${target}`);
  });
}
