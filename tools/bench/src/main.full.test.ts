import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { runOnHost } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";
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

test("another build is measured beside this one", async () => {
  const json = join(folderForTest(), "figures.json");
  const flags = ["--quick", "--json", json, "--against", dirname(builtFile("guestwire-agent.cjs")), "against"];
  await runOnHost([process.execPath, "--import", "tsx", join(import.meta.dirname, "main.ts"), ...flags]);
  const { results }: Report = JSON.parse(readFileSync(json, "utf8"));
  expect(results.map(({ name, verdicts }) => [name, verdicts.filter(({ measured }) => measured > 0).length])).toEqual(
    ["start", "stdout", "stdin", "lines"].map((name) => [`against/${name}`, 2]),
  );
});
