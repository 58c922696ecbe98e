// Tests the errors for a missing or wrong better-sqlite3. Really installing it takes minutes, so that is tested in
// tools/package/install.full.test.ts.
import { cpSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { builtFile } from "@guestwire/linux";
import { startCommand } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";

test.each([
  ["no better-sqlite3", undefined],
  ["a better-sqlite3 of another major version", "13.0.0"],
])("with %s and no npm, the gateway says what to install", async (_, version) => {
  const dir = folderForTest();
  cpSync(builtFile("."), dir, { recursive: true });
  writeFileSync(join(dir, "package.json"), '{ "type": "module" }');
  if (version) {
    const other = join(dir, "node_modules/better-sqlite3");
    mkdirSync(other, { recursive: true });
    writeFileSync(join(other, "package.json"), JSON.stringify({ version }));
    writeFileSync(join(other, "index.js"), "process.exit(9);");
  }
  const command = [process.execPath, join(dir, "guestwire.js"), "gateway", "--data", join(dir, "data")];
  const env = { PATH: "/no/such", GUESTWIRE_CACHE_DIR: join(dir, "cache") };
  const { code, stderr } = await startCommand(command, { env }).result;
  expect([code, stderr]).toEqual([125, expect.stringMatching(/npm failed \(ENOENT\).*npm install better-sqlite3@12/s)]);
  expect(readdirSync(env.GUESTWIRE_CACHE_DIR)).toEqual([]);
});
