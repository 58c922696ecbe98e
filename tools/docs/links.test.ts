import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../setup/step.mjs";

const pages = execFileSync("git", ["ls-files", "*.md"], { cwd: ROOT, encoding: "utf8" }).trim().split("\n");
const prose = (page) => readFileSync(join(ROOT, page), "utf8").replace(/^```.*?^```/gms, "");
const links = (page) =>
  [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, file, anchor]) => [
    file ? join(dirname(page), file) : page,
    anchor,
  ]);
const anchors = (page) =>
  prose(page)
    .match(/(?<=^#+ ).*/gm)
    .map((heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );

test.each(pages)("every link in %s leads somewhere", (page) => {
  const broken = links(page).filter(
    ([file, anchor]) => !existsSync(join(ROOT, file)) || (anchor && !anchors(file).includes(anchor)),
  );
  expect(broken).toEqual([]);
});

test("the README leads to every page of the manual", () => {
  const linked = links("README.md").map(([file]) => file);
  expect(pages.filter((page) => page.startsWith("docs/") && !linked.includes(page))).toEqual([]);
});
