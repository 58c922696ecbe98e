import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { BuildResult } from "esbuild";

/** Writes the licence of every npm package whose code a build took in. The build needs `metafile: true`. */
export function writeNotices({ metafile }: BuildResult, file: string): void {
  const folders = Object.keys(metafile?.inputs ?? {}).flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  );
  const notices = [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const texts = readdirSync(folder)
      .filter((entry) => /^(licen[cs]e|notice|copying)/i.test(entry))
      .map((entry) => readFileSync(join(folder, entry), "utf8").trim());
    return [`${name} ${version}, under ${license}`, ...texts].join("\n\n");
  });
  writeFileSync(file, `${notices.join(`\n\n${"-".repeat(80)}\n\n`)}\n`);
}
