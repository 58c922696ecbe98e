import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runOnHost } from "@guestwire/image";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { contendersOf } from "./measure.ts";
import type { Report } from "./report/report.ts";
import { workloads } from "./workloads/index.ts";

test.each(["host", "guest"] as const)("every contender gives a figure on the %s", async (place) => {
  const json = join(folderForTest(), "figures.json");
  const flags = ["--quick", "--json", json, ...(place === "guest" ? ["--vm"] : [])];
  await runOnHost([process.execPath, "--import", "tsx", join(import.meta.dirname, "main.ts"), ...flags]);
  const { results }: Report = JSON.parse(readFileSync(json, "utf8"));
  const measured = results.flatMap(({ name, figures }) =>
    figures.filter(({ median }) => median > 0).map(({ contender }) => `${name}: ${contender}`),
  );
  expect(measured).toEqual(
    workloads.flatMap((each) => contendersOf(each, place).map(([contender]) => `${each.name}: ${contender}`)),
  );
});
