import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { asChart } from "./chart.ts";
import type { Report } from "./report.ts";
import { asMarkdown } from "./tables.ts";

const DOCS = join(import.meta.dirname, "../../../../docs");

/** Replaces what stands between the page's two marks for this place. The chart is of the host's run. */
export async function writePage(report: Report, folder = DOCS): Promise<void> {
  const page = join(folder, "performance.md");
  const mark = `<!-- written by the benchmark: ${report.place} -->`;
  const [before, , after] = (await readFile(page, "utf8")).split(mark);
  if (after === undefined) throw new Error(`${page} needs ${mark} before and after the table`);
  await writeFile(page, [before, `\n${asMarkdown(report)}\n\n`, after].join(mark));
  if (report.place === "host") await writeFile(join(folder, "performance.svg"), asChart(report));
}
