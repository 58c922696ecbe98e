import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { asChart } from "./chart.ts";
import type { Report } from "./report.ts";
import { asHeadlines, asMarkdown } from "./tables.ts";

const ROOT = join(import.meta.dirname, "../../../..");

/**
 * Rewrites the table for the host or for the guest. A run on the host also rewrites the chart and the README's figures.
 */
export async function writePage(report: Report, root = ROOT): Promise<void> {
  const mark = `<!-- written by the benchmark: ${report.place} -->`;
  await replaceBetween(join(root, "docs/performance.md"), mark, asMarkdown(report));
  if (report.place !== "host") return;
  await writeFile(join(root, "docs/performance.svg"), asChart(report));
  await replaceBetween(join(root, "README.md"), mark, asHeadlines(report));
}

async function replaceBetween(page: string, mark: string, table: string): Promise<void> {
  const [before, , after] = (await readFile(page, "utf8")).split(mark);
  if (after === undefined) throw new Error(`${page} needs ${mark} before and after the table`);
  await writeFile(page, [before, `\n${table}\n\n`, after].join(mark));
}
