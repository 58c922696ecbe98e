import { execFileSync } from "node:child_process";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { ROOT } from "../setup/step.mjs";
import { extractRelease } from "./release.ts";

test("in a shallow clone, the error says how to fetch the released commit", async () => {
  const clone = folderForTest();
  execFileSync("git", ["clone", "--quiet", "--bare", "--depth=1", `file://${ROOT}`, clone]);
  await expect(extractRelease(clone, folderForTest())).rejects.toThrow("git fetch --unshallow");
});
