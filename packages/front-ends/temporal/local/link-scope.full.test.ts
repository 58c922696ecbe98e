import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { makeTemporaryFolder, runOnHost } from "@guestwire/image";
import { expect, onTestFinished, test } from "vitest";
import { linkScope } from "./link-scope.ts";

test("npm install in a checkout leaves the linked packages in the cache", async () => {
  const { path, remove } = makeTemporaryFolder(join(tmpdir(), "guestwire-link-"));
  onTestFinished(remove);
  for (const [folder, manifest] of Object.entries({
    "cache/@scope/a": { name: "@scope/a", version: "1.0.0" },
    checkout: { name: "checkout", workspaces: ["member"] },
    "checkout/member": { name: "member" },
  })) {
    const file = join(path, folder, "package.json");
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, JSON.stringify(manifest));
  }
  linkScope(join(path, "cache/@scope"), join(path, "checkout/member/node_modules/@scope"));
  expect(existsSync(join(path, "checkout/member/node_modules/@scope/a/package.json"))).toBe(true);
  await runOnHost(["npm", "install", "--prefix=.", "--offline", "--no-audit"], { cwd: join(path, "checkout") });
  expect(existsSync(join(path, "cache/@scope/a/package.json"))).toBe(true);
});
