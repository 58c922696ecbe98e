import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { checkBytes, repeat } from "./bytes.ts";
import { measure } from "./measure.ts";
import { writePage } from "./report/page.ts";
import { Testbed } from "./testbed.ts";
import { percentile } from "./timing.ts";
import type { Workload } from "./workload.ts";
import { stdinTransfer, transferThrough } from "./workloads/streams.ts";

const options = { place: "host", quick: false } as const;

function scripted(turns: string[]): Workload {
  const giving = (name: string, figures: number[]) => async () => async () => {
    turns.push(name);
    return figures.shift() as number;
  };
  return {
    name: "made-up",
    title: "a <b> | c",
    unit: "ms",
    rounds: 3,
    charted: true,
    contenders: { a: giving("a", [99, 6, 4, 5]) },
    onHost: { b: giving("b", [99, 1, 2, 3]) },
    inGuest: { c: giving("c", []) },
    targets: [
      { of: "a", against: "b", atMost: 2 },
      { of: "a", against: "b", by: "difference", atLeast: 3 },
      { of: "a", against: "c", atMost: 1 },
      { of: "a", against: "b", by: "round", atMost: 2 },
      { of: "a", atMost: 4 },
    ],
  };
}

test("contenders take turns, the first round is not counted, and targets are judged by medians", async () => {
  const turns: string[] = [];
  const { figures, verdicts } = await measure(scripted(turns), new Testbed(options));
  expect(turns.join("")).toBe("ababbaab");
  expect(figures).toEqual([
    { contender: "a", median: 5, rounds: [6, 4, 5] },
    { contender: "b", median: 2, rounds: [1, 2, 3] },
  ]);
  expect(verdicts).toMatchObject([
    { measured: 2.5, met: false },
    { measured: 3, met: true },
    { measured: 2, met: true },
    { measured: 5, met: false },
  ]);
});

test("only the marked part of the page is rewritten, and titles stay text", async () => {
  const folder = folderForTest();
  const mark = "<!-- written by the benchmark: host -->";
  mkdirSync(join(folder, "docs"));
  writeFileSync(join(folder, "README.md"), `${mark}\n${mark}`);
  writeFileSync(join(folder, "docs/performance.md"), `before\n${mark}\nstale\n${mark}\nafter\n`);
  const results = [await measure(scripted([]), new Testbed(options))];
  const figures = ["OpenSSH", "guestwire"].map((contender, index) => ({ contender, median: index + 1, rounds: [2] }));
  results.push({ name: "headline", title: "Work", unit: "ms", charted: true, figures, verdicts: [] });
  await writePage({ ...options, machine: "a machine", results }, folder);
  const page = readFileSync(join(folder, "docs/performance.md"), "utf8");
  expect(page).toMatch(/^before\n.*\nMeasured on a machine\.\n[\s\S]*\nafter\n$/);
  expect(page).toContain("\\| c** (`made-up`) | a | 5 ms | 4 to 6 | **missed**: 2.50 × b (at most 2)");
  expect(page).toContain("<br>**missed**: at most 4 ms |");
  expect(page).not.toContain("stale");
  expect(readFileSync(join(folder, "docs/performance.svg"), "utf8")).toContain("a &lt;b> | c");
  expect(readFileSync(join(folder, "README.md"), "utf8")).toContain("--:|\n| Work | 2 ms | 1 ms |  |  |\n\n");
  await expect(writePage({ ...options, place: "guest", machine: "", results }, folder)).rejects.toThrow("needs");
});

test("a percentile is one of the values", () => {
  const values = Array.from({ length: 200 }, (_, index) => 200 - index);
  expect([50, 99, 100].map((percent) => percentile(values, percent))).toEqual([100, 198, 200]);
});

test("wrong, missing and extra output is noticed", async () => {
  const block = Buffer.from("abcde");
  const check = (...chunks: string[]) => checkBytes(Readable.from(chunks.map((each) => Buffer.from(each))), block, 12);
  await checkBytes(Readable.from(repeat(block, 12, 3)), block, 12);
  await check("abcdeab", "cdeab");
  await expect(check("abcdeab", "cXeab")).rejects.toThrow("wrong after 7");
  await expect(check("abcdeab")).rejects.toThrow("7 bytes came");
  await expect(check("abcdeabcdeabc")).rejects.toThrow("13 bytes came");
});

test("wrong and missing input is noticed", async () => {
  const testbed = new Testbed({ place: "host", quick: true });
  onTestFinished(() => testbed.close());
  await testbed.open();
  const transfer = stdinTransfer(testbed);
  const send = (piece: Buffer) => transferThrough(testbed.vm, { ...transfer, input: () => [piece] });
  await expect(send(testbed.block.subarray(0, 100))).rejects.toThrow('counted "100\\n"');
  await expect(send(testbed.block.subarray(1, 100))).rejects.toThrow(/counted ""|ended with|closed by the program/);
});
