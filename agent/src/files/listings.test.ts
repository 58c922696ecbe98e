import { linkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileCall } from "@guestwire/linux";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { Budget } from "../memory/budget.ts";
import { Listings } from "./listings.ts";
import { NameCache } from "./name-cache.ts";
import { PathAccess } from "./path-access.ts";

const MiB = 1024 * 1024;
const [READ_DIRECTORY] = fileCall.readDirectory(0, new Uint8Array());
const NAMES = Array.from({ length: 6000 }, (_, index) => `${index}-`.padEnd(200 + (index % 50), "x")).sort();

/** Counts how many times the directory is read to its end. Every call is real. */
class Counting extends PathAccess {
  readings = 0;

  override async attempt(...calls) {
    const result = await super.attempt(...calls);
    if (calls[0][0] === READ_DIRECTORY && result === 0) this.readings++;
    return result;
  }
}

async function listAll(budgetBytes: number, betweenPages: (budget: Budget) => void) {
  const dir = folderForTest();
  writeFileSync(join(dir, NAMES[0]), "");
  for (const name of NAMES.slice(1)) linkSync(join(dir, NAMES[0]), join(dir, name));
  const budget = new Budget(budgetBytes);
  const [listings, access] = [new Listings(new NameCache(budget)), new Counting("list", dir, undefined, budget)];
  const names = [];
  let pageToken = "";
  do {
    const page = await listings.page(access, { pageSize: 500, pageToken }, { bytes: MiB });
    names.push(...page.entries.map(({ name }) => name));
    pageToken = page.nextPageToken;
    if (pageToken !== "") betweenPages(budget);
  } while (pageToken !== "");
  expect(names).toEqual(NAMES);
  expect(budget.used).toBe(0);
  return access.readings;
}

test("a directory is read once for all of its pages, and its names are charged", async () => {
  expect(await listAll(64 * MiB, ({ used }) => expect(used).toBe(NAMES.join("/").length + 1))).toBe(1);
});

test("names that do not fit their share of the budget are read in parts", async () => {
  const readings = await listAll(2 * MiB, ({ used }) => expect(used).toBeLessThanOrEqual(MiB / 2));
  expect(readings).toBeGreaterThan(1);
  expect(readings).toBeLessThan(8);
});

test("cached names are evicted for live work, and the listing continues", async () => {
  expect(await listAll(64 * MiB, (budget) => expect(budget.fits(64 * MiB, "admission")).toBe(true))).toBe(12);
});
