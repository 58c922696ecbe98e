// Upgrades and reloads that are interrupted, killed, run concurrently, or short of a resource.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { VERSION } from "@guestwire/protocol";
import { FAULTS } from "@guestwire/testing";
import { describe, expect, test } from "vitest";
import { bundle, bundledAgent, prepareBundles } from "../../test/bundled-agent.ts";

prepareBundles();
const refused = (words) => ({ code: 125, stdout: "", stderr: expect.stringMatching(words) });
const manifestOf = (folder) => JSON.parse(readFileSync(join(folder, "guestwire-bundle.json"), "utf8"));
const differences = (a, b) => spawnSync("diff", ["-r", a, b], { encoding: "utf8" }).stdout;
const receiverOf = async ({ vm }) =>
  (await vm.executions.list({ statuses: ["running"] })).find(({ args }) => args[0] === "--receive-bundle");

function largeBundle(version) {
  const folder = bundle(version);
  writeFileSync(join(folder, "agent/large"), Buffer.alloc(200 << 20));
  return folder;
}

test("with no --bundle, the guest gets this release and keeps its Node", async () => {
  const agent = await bundledAgent();
  const manifest = { ...manifestOf(agent.home), node: "99.0.0" };
  writeFileSync(join(agent.home, "guestwire-bundle.json"), JSON.stringify(manifest));
  writeFileSync(join(agent.home, "lib/of-that-node.so"), "");
  for (const count of [2, 0]) {
    const { code, stderr } = await agent.upgrade().result;
    expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining(`sending ${count} of`) });
  }
  expect(manifestOf(agent.home)).toEqual({ ...manifest, version: VERSION });
  expect(existsSync(join(agent.home, "lib/of-that-node.so"))).toBe(true);
  expect(agent.beside()).toEqual([]);
});

test.for(["hangsAtStart", "diesOnceReady"] as const)("a new agent that %s is rolled back", async (fault) => {
  const agent = await bundledAgent({ args: ["--hang-ms", "3000"] });
  const result = await agent.upgrade("--bundle", bundle("bad", FAULTS[fault])).result;
  expect(result).toMatchObject(refused(/ended or hung.*still runs guestwire old/));
  await agent.expectWholeAt("old");
});

test("a dry run that hangs is ended, and so is one whose init is broken", async () => {
  const agent = await bundledAgent();
  expect(await agent.upgrade("--bundle", bundle("bad", "for (;;);")).result).toMatchObject(refused(/did not end/));
  const unbootable = bundle("bad");
  writeFileSync(join(unbootable, "bin/guestwire-init"), "");
  expect(await agent.upgrade("--bundle", unbootable).result).toMatchObject(
    refused(/guestwire-init --help did not print/),
  );
  expect((await agent.vm.stats()).agent.restarts).toBe(0);
  await agent.expectWholeAt("old");
});

test("a file that is damaged on its way is refused", async () => {
  const agent = await bundledAgent();
  const receiver = await agent.vm.spawn({
    command: `${agent.home}/bin/guestwire-agent`,
    args: ["--receive-bundle"],
    stdin: `${JSON.stringify({ "agent/file": { size: 3, sha256: "0".repeat(64), executable: false } })}\nabc`,
  });
  expect(await new Response(receiver.stdout).text()).toContain("agent/file does not have the hash");
  await agent.expectWholeAt("old");
});

test("three concurrent upgrades run one after another, and each reports its own outcome", async () => {
  const agent = await bundledAgent();
  const bundles = [bundle("one"), bundle("bad", FAULTS.exitsAtStart), bundle("two")];
  const results = await Promise.all(bundles.map((folder) => agent.upgrade("--bundle", folder).result));
  expect(results).toMatchObject([
    { code: 0, stdout: expect.stringContaining("guestwire one") },
    refused(/ended or hung/),
    { code: 0, stdout: expect.stringContaining("guestwire two") },
  ]);
  const { version } = manifestOf(agent.home);
  expect(differences(agent.home, bundles[version === "one" ? 0 : 2])).toBe("");
  await agent.expectWholeAt(version);
});

test("Ctrl-C while it sends changes nothing", async () => {
  const agent = await bundledAgent();
  const cli = agent.upgrade("--bundle", largeBundle("new"));
  await expect.poll(() => cli.stderr).toContain("sending");
  cli.process.kill("SIGINT");
  expect(await cli.result).toMatchObject({ code: null, stderr: expect.stringContaining("Nothing was changed") });
  await agent.expectWholeAt("old");
});

test("after the command or the receiver is killed, the next upgrade works and nothing stays", async () => {
  const agent = await bundledAgent();
  const large = largeBundle("large");
  const first = agent.upgrade("--bundle", large);
  await expect.poll(() => first.stderr).toContain("sending");
  await agent.vm.executions.kill((await receiverOf(agent)).id, "SIGKILL", { scope: "tree" });
  expect(await first.result).toMatchObject(refused(/not known whether.*signal 9/));

  const second = agent.upgrade("--bundle", large);
  await expect.poll(() => second.stderr).toContain("sending");
  second.process.kill("SIGKILL");
  expect(await agent.upgrade("--bundle", bundle("new")).result).toMatchObject({ code: 0 });
  // A receiver whose sender was killed ends only when its abandon timeout passes.
  await expect.poll(agent.beside, { timeout: 300_000, interval: 1000 }).toEqual([]);
  await agent.expectWholeAt("new");
});

test("whenever the serving process is killed, the bundle is whole and the outcome is true", async () => {
  const agent = await bundledAgent();
  let installed = bundle("old");
  const outcomes = new Set();
  for (let round = 0; round < 30; round++) {
    const next = bundle(`round-${round}`);
    const [cli, logged] = [agent.upgrade("--bundle", next), agent.keeper.stderr.length];
    await expect.poll(() => cli.stderr).toContain("sending");
    await setTimeout(round * 100);
    await agent.crash();
    const { code, stderr } = await cli.result;
    expect(stderr, agent.keeper.stderr.slice(logged)).toMatch(code === 0 ? /sending/ : /not upgraded: /);
    if (code === 0) installed = next;
    outcomes.add(code);
    expect(differences(agent.home, installed)).toBe("");
  }
  expect(outcomes).toEqual(new Set([0, 125]));
  await agent.expectWholeAt(manifestOf(installed).version);
});

test("a kill of the running agent during the dry run does not count against the new bundle", async () => {
  const agent = await bundledAgent();
  const [checking, goOn] = [join(agent.dir, "checking"), join(agent.dir, "go-on")];
  const waits = `{ const fs = require("node:fs"); fs.writeFileSync("${checking}", ""); while (!fs.existsSync("${goOn}")); }`;
  const cli = agent.upgrade("--bundle", bundle("new", waits));
  await expect.poll(() => existsSync(checking)).toBe(true);
  await agent.crash();
  writeFileSync(goOn, "");
  expect(await cli.result).toMatchObject({ code: 0 });
  await agent.expectWholeAt("new");
});

test("a reload rolls back after the files were overwritten in place, or removed", async () => {
  const agent = await bundledAgent();
  const old = bundle("old");
  writeFileSync(join(agent.home, "agent/guestwire-agent-code.cjs"), FAULTS.doesNotParse);
  writeFileSync(join(agent.home, "bin/guestwire-agent"), "#!/bin/sh\nexit 1\n");
  expect(await agent.reload()).toMatch(/^failed: the new bundle failed its check/);
  expect(differences(agent.home, old)).toBe("");
  rmSync(agent.home, { recursive: true });
  expect(await agent.reload()).toMatch(/^failed: .*it has no guestwire-bundle.json/);
  expect(differences(agent.home, old)).toBe("");
  await agent.expectWholeAt("old");
});

test("a reload names a file that it could not put back", async () => {
  const agent = await bundledAgent();
  writeFileSync(join(agent.home, "bin/guestwire-init"), "");
  expect(await agent.reload()).toMatch(/^failed: .*are lost, so install a whole bundle: bin\/guestwire-init\n$/);
  expect(await agent.upgrade("--bundle", bundle("new")).result).toMatchObject({ code: 0 });
  await agent.expectWholeAt("new");
});

describe.runIf(process.getuid() === 0)("as root", () => {
  test("the default user need not be root", async () => {
    const agent = await bundledAgent({ args: ["--user", "nobody"] });
    expect(await agent.upgrade("--bundle", bundle("new")).result).toMatchObject({ code: 0 });
    await agent.expectWholeAt("new");
  });

  test.for([
    ["a read-only file system", "mount --bind -o ro opt opt", /read-only file system: remount it/],
    [
      "a mount point",
      "mv opt/guestwire old; mkdir opt/guestwire; mount -t tmpfs x opt/guestwire; cp -a old/* opt/guestwire",
      /is a mount point/,
    ],
  ] as const)("on %s it says what to do", async ([, mounts, words]) => {
    const agent = await bundledAgent({ mounts });
    expect(await agent.upgrade("--bundle", bundle("new")).result).toMatchObject(refused(words));
    expect(await agent.reload()).toMatch(words);
    await agent.expectWholeAt("old");
  });

  test("a full disk changes nothing, and an upgrade needs room only for what differs", async () => {
    const agent = await bundledAgent({
      mounts: "mv opt old; mkdir opt; mount -t tmpfs -o size=256m x opt; cp -a old/* opt",
    });
    const filler = join(agent.seen, "filler");
    expect(() => writeFileSync(filler, Buffer.alloc(256 << 20))).toThrow("ENOSPC");
    expect(await agent.upgrade("--bundle", bundle("new")).result).toMatchObject(
      refused(/no room.*Nothing was changed/),
    );
    expect(await agent.reload()).toMatch(/^failed: .*no room/);
    expect(agent.beside()).toEqual([]);
    truncateSync(filler, statSync(filler).size - (1 << 20));
    expect(await agent.upgrade("--bundle", largeBundle("new")).result).toMatchObject(refused(/no room/));
    expect(await agent.upgrade("--bundle", bundle("new")).result).toMatchObject({ code: 0 });
    await agent.expectWholeAt("new");
  });

  test("it works on overlayfs, which cannot rename the bundle's folder", async () => {
    const layers = "lowerdir=lower,upperdir=layer/upper,workdir=layer/work,redirect_dir=off";
    const mounts = `mv opt lower; mkdir opt layer; mount -t tmpfs x layer; mkdir layer/upper layer/work
      mount -t overlay -o ${layers} x opt`;
    const agent = await bundledAgent({ mounts });
    writeFileSync(join(agent.seen, "lib/obsolete.so"), "");
    const next = bundle("new");
    writeFileSync(join(next, "agent/added"), "");
    expect(await agent.upgrade("--bundle", next).result).toMatchObject({ code: 0 });
    expect(differences(agent.seen, next)).toBe("");
    writeFileSync(join(agent.seen, "agent/guestwire-agent.cjs"), FAULTS.doesNotParse);
    expect(await agent.reload()).toMatch(/^failed: the new bundle failed its check/);
    expect(differences(agent.seen, next)).toBe("");
    await agent.expectWholeAt("new");
  });
});
