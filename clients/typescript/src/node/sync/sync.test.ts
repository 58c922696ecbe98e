// Tests sync in ways that the conformance cases cannot: they kill the agent, give it little memory, and change a file
// in mid-transfer.
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, test } from "vitest";
import { open, openThroughRelay, sharedAgent } from "../../../fixtures/guest.ts";

const agent = sharedAgent();
const sh = (cwd, line) => execFileSync("sh", ["-ec", line], { cwd, encoding: "latin1" });
const survey = (dir) =>
  sh(dir, "find . -mindepth 1 -printf '%p %y %m\\n' | sort; find . -type f -exec cksum {} + | sort");
const PATIENTLY = { timeout: 60_000 };

async function untilSent(results, path) {
  while (!(await results.next()).value.sent.includes(path));
}

describe.each(["in", "out"])("%s", (direction) => {
  test("keepInSync outlasts a killed agent, and ends when the client closes", async () => {
    const own = await agentForTest();
    const [vm, from, to] = [await open(own.target), folderForTest(), folderForTest()];
    const results = vm.files.keepInSync(from, to, { direction })[Symbol.asyncIterator]();
    await results.next();
    const crashed = own.crash();
    writeFileSync(join(from, "during"), "1");
    await Promise.all([crashed, untilSent(results, "during")]);
    writeFileSync(join(from, "after"), "2");
    await untilSent(results, "after");
    expect(survey(to)).toBe(survey(from));
    const waiting = results.next();
    await vm.close();
    expect(await waiting).toEqual({ done: true, value: undefined });
  });

  test("one file is kept in sync through an editor's saves, until the signal fires", async () => {
    const [vm, from, to, stop] = [await open(agent.target), folderForTest(), folderForTest(), new AbortController()];
    writeFileSync(join(from, "file"), "0");
    const kept = vm.files.keepInSync(join(from, "file"), to, { direction, signal: stop.signal });
    const results = kept[Symbol.asyncIterator]();
    await results.next();
    for (const content of ["1", "2"]) {
      writeFileSync(join(from, "draft"), content);
      renameSync(join(from, "draft"), join(from, "file"));
      await untilSent(results, "file");
      expect([readdirSync(to), readFileSync(join(to, "file"), "utf8")]).toEqual([["file"], content]);
    }
    stop.abort();
    await expect(results.next()).rejects.toMatchObject({ code: "ABORTED" });
  });

  test("a file that is rewritten while it travels is sent again", async () => {
    const [{ vm, relay }, from, to] = [await openThroughRelay(agent.target), folderForTest(), folderForTest()];
    writeFileSync(join(from, "large"), Buffer.alloc(24 << 20, 1));
    const stalled = relay.at({ direction: direction === "in" ? "up" : "down", bytes: 2 << 20 }, "stall");
    const syncing = vm.files.sync(from, to, { direction });
    await stalled;
    writeFileSync(join(from, "large"), Buffer.alloc(24 << 20, 2), { flag: "r+" });
    relay.cut();
    expect((await syncing).sent).toEqual(["large"]);
    expect(survey(to)).toBe(survey(from));
  });

  test("an edit at once after a sync is never missed", async () => {
    const [vm, from, to] = [await open(agent.target), folderForTest(), folderForTest()];
    for (let edit = 0; edit < 10; edit++) {
      // The two writes often fall in the same clock tick, and so give the files the same time.
      if (edit % 2 === 0) writeFileSync(join(to, "file"), "x");
      writeFileSync(join(from, "file"), String(edit));
      await vm.files.sync(from, to, { direction });
      expect(readFileSync(join(to, "file"), "utf8")).toBe(String(edit));
    }
  });
});

test("an agent with little memory compares a large folder, and holds nothing afterwards", async () => {
  const own = await agentForTest({ args: ["--memory-budget-bytes", String(1 << 20)] });
  const [vm, from, to] = [await open(own.target), folderForTest(), folderForTest()];
  for (const tree of [from, to]) sh(tree, "seq -f %0100g 3000 | xargs touch -t 200001010000");
  writeFileSync(join(to, "old"), "");
  const held = async () => (await vm.stats()).agent.budgetUsedBytes;
  const before = await held();
  expect(before).toBeTypeOf("number");
  const result = await vm.files.sync(from, to, { delete: true, dryRun: true });
  expect(result).toEqual({ sent: [], updated: [], deleted: ["old"], skipped: [], bytes: 0 });
  await expect.poll(held, PATIENTLY).toBe(before);
});

test("a user who is not root syncs out into read-only folders, which stay so after a failure", async () => {
  const [vm, from, parent] = [await open(agent.target), folderForTest(), folderForTest()];
  const to = join(parent, "tree");
  chmodSync(parent, 0o777);
  const change = (line) => sh(from, `chmod -R u+w .; ${line}; chmod -R a-w ./*`);
  const syncAsUser = async () => {
    const isRoot = process.geteuid() === 0;
    if (isRoot) process.seteuid(61234);
    try {
      return await vm.files.sync(from, to, { direction: "out", delete: true });
    } finally {
      if (isRoot) process.seteuid(0);
    }
  };
  // A dry run loads the sync code now, because the other user may not be able to read its files.
  await vm.files.sync(from, to, { direction: "out", dryRun: true });
  try {
    change("mkdir -p store/old; echo one > store/file; : > store/old/file");
    await syncAsUser();
    change("echo second > store/file; rm -r store/old; mkdir store/new; : > store/new/file");
    expect((await syncAsUser()).deleted).toEqual(["store/old", "store/old/file"]);
    expect(survey(to)).toBe(survey(from));

    if (process.geteuid() !== 0) return;
    change("rm -r store/new; : > store/added");
    // Give the folder to root, so that the other user cannot empty it and the sync fails.
    sh(to, "chown 0 store/new");
    await expect(syncAsUser()).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
    expect(statSync(join(to, "store")).mode & 0o777).toBe(0o555);
  } finally {
    for (const tree of [from, parent]) sh(tree, "chmod -R u+w .");
  }
});

test("keepInSync spends no watch in the guest on an ignored folder, even one that comes later", async () => {
  const own = await agentForTest();
  const [vm, from, to] = [await open(own.target), folderForTest(), folderForTest()];
  const isWatched = (folder) =>
    sh("/", `cat /proc/${own.pid}/fdinfo/* 2>/dev/null || :`).includes(` ino:${statSync(folder).ino.toString(16)} `);
  sh(from, "echo 'cache*' > .gitignore; mkdir 'cache[1]' src");
  const kept = vm.files.keepInSync(from, to, { direction: "out" });
  const results = kept[Symbol.asyncIterator]();
  await results.next();
  expect(["src", "cache[1]"].map((name) => isWatched(join(from, name)))).toEqual([true, false]);
  mkdirSync(join(from, "src/cache"));
  writeFileSync(join(from, "src/file"), "");
  await untilSent(results, "src/file");
  expect(["src", "src/cache"].map((name) => isWatched(join(from, name)))).toEqual([true, false]);
});
