import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/**
 * `paths` lists a package's files and folders, relative to `root`. Returns each relative link, in a Markdown page of that
 * package, whose target is not in the package.
 */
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
