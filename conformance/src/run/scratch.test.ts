import { spawn } from "node:child_process";
import { mkdirSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { commandPrefixAdapter } from "../backend/command-prefix.ts";
import { removeScratch, scratchName } from "./scratch.ts";

test.for([
  ["at a space", (dir) => dir.split(" ")[0]],
  ["at its last slash", dirname],
])("a scratch name that arrives cut short %s kills and removes nothing", async ([, cut], { signal }) => {
  const parent = folderForTest();
  const dir = scratchName(join(parent, "my files"));
  for (const each of [dir, cut(dir)]) mkdirSync(each, { recursive: true });
  const before = readdirSync(parent, { recursive: true });
  const bystander = spawn("cat", { cwd: cut(dir) });
  onTestFinished(() => void bystander.kill());

  const session = await commandPrefixAdapter("env", false).open(signal);
  await expect(removeScratch(session, cut(dir), [])).rejects.toThrow(/not a scratch folder/);
  expect(readdirSync(parent, { recursive: true })).toEqual(before);
  bystander.stdin.end("alive");
  expect(String(await bystander.stdout.toArray())).toBe("alive");
});
