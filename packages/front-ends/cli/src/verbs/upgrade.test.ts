import { existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FAULTS, runCli } from "@guestwire/testing";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { bundle, bundledAgent, prepareBundles } from "../../test/bundled-agent.ts";

prepareBundles();
const refused = (words) => ({ code: 125, stdout: "", stderr: expect.stringMatching(words) });

test("it sends what differs, switches under a running command, and keeps the user's own files", async () => {
  const agent = await bundledAgent();
  mkdirSync(join(agent.home, "certificates"));
  writeFileSync(join(agent.home, "certificates/key"), "mine");
  writeFileSync(join(agent.home, "lib/obsolete.so"), "");
  const node = statSync(join(agent.home, "libexec/node")).ino;
  expect(await agent.upgrade("--bundle", bundle("new")).result).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^upgraded: the agent now runs guestwire new on Node /),
    stderr: expect.stringMatching(/from guestwire old .* to new .*: sending 2 of \d+ files/),
  });
  expect(agent.beside()).toEqual([]);
  expect((await agent.vm.stats()).agent.restarts).toBe(1);
  expect(statSync(join(agent.home, "libexec/node")).ino).toBe(node);
  expect(readFileSync(join(agent.home, "certificates/key"), "utf8")).toBe("mine");
  expect(existsSync(join(agent.home, "lib/obsolete.so"))).toBe(false);
  await agent.expectWholeAt("new");
});

test("a bundle that fails its dry run never serves, and one that does not come up is rolled back", async () => {
  const agent = await bundledAgent();
  const unparsable = await agent.upgrade("--bundle", bundle("bad", FAULTS.doesNotParse)).result;
  expect(unparsable).toMatchObject(refused(/not upgraded: .*failed its check.*SyntaxError.*still runs guestwire old/));
  expect((await agent.vm.stats()).agent.restarts).toBe(0);
  const dying = await agent.upgrade("--bundle", bundle("bad", FAULTS.exitsAtStart)).result;
  expect(dying).toMatchObject(refused(/not upgraded: the new agent ended or hung.*still runs guestwire old/));
  await agent.expectWholeAt("old");
});

test("a reload switches to the bundle in place, and puts the old one back though its files were removed", async () => {
  const agent = await bundledAgent();
  bundle("new", "", agent.home);
  expect(await agent.reload()).toMatch(/^switched: the agent now runs guestwire new /);
  bundle("bad", FAULTS.exitsAtStart, agent.home);
  expect(await agent.reload()).toMatch(/^failed: .*still runs guestwire new .*the old ones put back\n$/);
  await agent.expectWholeAt("new");
});

test("what cannot be upgraded says what to do", async () => {
  const upgrade = (...flags) => runCli(["upgrade", "--target", ...flags]);
  const [fromNpm, withoutFiles] = [await agentForTest(), await agentForTest({ args: ["--disable", "files"] })];
  expect(await upgrade(fromNpm.target)).toMatchObject(refused(/installed from npm.*npm install/));
  expect(await upgrade(withoutFiles.target)).toMatchObject(refused(/--disable files.*reload/));
  expect(await upgrade("local:")).toMatchObject(refused(/private to one connection/));
  expect(await upgrade("local:", "--bundle", folderForTest())).toMatchObject(refused(/guestwire bundle --out/));
});

test("a bundle for another architecture, or without a keeper, is refused", async () => {
  const agent = await bundledAgent();
  const foreign = bundle("foreign");
  writeFileSync(join(foreign, "guestwire-bundle.json"), JSON.stringify({ version: "1", arch: "riscv", node: "24" }));
  expect(await agent.upgrade("--bundle", foreign).result).toMatchObject(refused(`--arch ${process.arch}`));
  const ancient = bundle("ancient");
  rmSync(join(ancient, `agent/native/linux-${process.arch}/guestwire-keeper`));
  expect(await agent.upgrade("--bundle", ancient).result).toMatchObject(refused(/has no .*guestwire-keeper/));
  await agent.expectWholeAt("old");
});
