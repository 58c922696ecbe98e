// Tests files and ports while the agent's serving process is killed and replaced. Set CRASH_KILLS for a longer run, and
// CRASH_SEED to kill at other instants.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { failureOf, open } from "../../fixtures/guest.ts";

const MiB = 1024 * 1024;
const KILLS = Number(process.env.CRASH_KILLS ?? 6);
let randomState = Number(process.env.CRASH_SEED ?? 1);
const SLOW = { timeout: 60_000 + KILLS * 5000 };
const PATIENTLY = { timeout: 20_000 };
const same = (a, b) => Buffer.compare(a, b) === 0;
const namesIn = (folder) => fs.readdirSync(folder, { recursive: true }).sort();

/**
 * Runs each worker in a loop, and kills the serving process `kills` times. Each kill comes a random delay after some
 * worker has finished a round.
 */
async function whileKilled(agent, kills, workers) {
  let [over, onRound] = [false, () => {}];
  const kill = async () => {
    for (let count = 0; count < kills && !over; count++) {
      await new Promise((resolve) => {
        onRound = resolve;
      });
      randomState = (randomState * 48271) % 2147483647;
      await setTimeout(randomState % 40);
      if (!over) await agent.crash();
    }
  };
  const work = async (worker) => {
    for (let round = 0; !over; round++) {
      await worker(round);
      onRound();
    }
  };
  const all = [kill(), ...workers.map(work)];
  await Promise.race(all).finally(() => {
    over = true;
  });
  await Promise.all(all);
}

test.each([
  ["with no state directory", () => []],
  ["with a state directory", () => ["--state-dir", folderForTest()]],
])("every change is made once, and leaves nothing behind, %s", SLOW, async (_, args) => {
  const agent = await agentForTest({ args: args() });
  const elsewhere = fs.mkdtempSync("/dev/shm/guestwire-test-");
  onTestFinished(() => fs.rmSync(elsewhere, { recursive: true }));
  const { files } = await open(agent.target);
  const contents = [randomBytes(300_000), randomBytes(500_000)];
  let doubts = 0;

  // Nearly every one of these changes fails if it is made twice, and makes the next one fail if it is not made.
  const changeAll = async (name, round) => {
    const [dir, content] = [join(agent.workspace, name), contents[round % 2]];
    const modifiedAt = new Date(round * 1000);
    await files.makeDirectory(dir, { mode: 0o777 });
    expect(await files.write(`${dir}/new`, "first", { exclusive: true })).toMatchObject({ name: "new", size: 5 });
    await files.move(`${dir}/new`, `${dir}/file`, { exclusive: true });
    await files.makeSymlink(`${dir}/link`, "nothing");
    await files.makeSymlink(`${dir}/link`, "file");
    expect(await files.write(`${dir}/link`, contents[1])).toMatchObject({ name: "link", size: 500_000 });
    fs.linkSync(`${dir}/file`, `${dir}/other`);
    await files.write(`${dir}/file`, content);
    await files.setAttributes(`${dir}/file`, { mode: 0o600, modifiedAt });
    expect(namesIn(dir)).toEqual(["file", "link", "other"]);
    await files.move(dir, join(elsewhere, name), { exclusive: true });
    const moved = join(elsewhere, name);
    expect(same(fs.readFileSync(`${moved}/other`), content)).toBe(true);
    expect(fs.statSync(`${moved}/link`)).toMatchObject({ mode: 0o100600, mtime: modifiedAt });
    expect([fs.statSync(moved).mode & 0o777, fs.existsSync(dir)]).toEqual([0o777, false]);
    await files.remove(`${moved}/other`);
    await files.remove(moved, { recursive: true });
  };
  const worker = (name) => (round) =>
    changeAll(name, round).catch((error) => {
      // A kill can come after a change was recorded as begun, but before its system call. The agent cannot always tell
      // that from the files, and then answers that the change may have been made.
      if (!error.message.includes("may have been made")) throw error;
      doubts++;
      for (const folder of [agent.workspace, elsewhere])
        fs.rmSync(join(folder, name), { recursive: true, force: true });
    });
  await whileKilled(agent, KILLS, ["a", "b", "c", "d", "e", "f"].map(worker));
  expect([namesIn(agent.workspace), namesIn(elsewhere)]).toEqual([[], []]);
  expect(doubts).toBeLessThan(2 + KILLS / 20);
});

test("appends and edits are made once", SLOW, async () => {
  const agent = await agentForTest();
  const { files } = await open(agent.target);
  const at = (name) => join(agent.workspace, name);
  for (const name of ["log", "large", "plain", "linked"]) fs.writeFileSync(at(name), "end");
  fs.linkSync(at("linked"), at("other"));
  let doubts = 0;

  /** `change` resolves with the content that the file should then have. */
  const worker = (name, change) => async (round) => {
    const before = fs.readFileSync(at(name), "latin1");
    try {
      const wanted = await change(before, `${round}\n`);
      expect(fs.readFileSync(at(name), "latin1") === wanted).toBe(true);
    } catch (error) {
      if (!error.message.includes("may have been made")) throw error;
      doubts++;
    }
  };
  const editing = (name) =>
    worker(name, async (before, line) => {
      expect(await files.edit(name, { old: "end", new: `${line}end` })).toMatchObject({ replaced: 1 });
      return before.replace("end", `${line}end`);
    });
  const logging = worker("log", (before, line) => files.write("log", line, { append: true }).then(() => before + line));
  await whileKilled(agent, KILLS / 2, [logging, editing("plain"), editing("linked")]);
  // The upload runs alone, since kills at the pace of the other workers would use up its attempts.
  const uploading = worker("large", async (_, line) => {
    const content = line.repeat(Math.ceil((2.5 * MiB) / line.length));
    const { version } = await files.write("large", line);
    await files.write("large", content, { append: true, ifVersion: version });
    return line + content;
  });
  await whileKilled(agent, KILLS / 2, [uploading]);
  expect(namesIn(agent.workspace)).toEqual(["large", "linked", "log", "other", "plain"]);
  expect(doubts).toBeLessThan(2 + KILLS / 20);
});

test("uploads, copies of trees, reads and listings go on", SLOW, async () => {
  const agent = await agentForTest();
  const vm = await open(agent.target);
  const [tree, large] = [folderForTest(), randomBytes(3 * MiB + 1)];
  for (let index = 0; index < 60; index++) fs.writeFileSync(join(tree, `file-${index}`), `${index}`);
  fs.mkdirSync(join(tree, "folder"));
  fs.symlinkSync("file-1", join(tree, "link"));
  fs.writeFileSync(join(tree, "large"), large);
  const at = (name) => join(agent.workspace, name);

  const upload = async () => {
    await vm.files.write("uploaded", large, { exclusive: true });
    expect(same(fs.readFileSync(at("uploaded")), large)).toBe(true);
    fs.rmSync(at("uploaded"));
  };
  const copy = async () => {
    expect((await vm.files.copyIn(tree, "copy", { recursive: true })).bytes).toBe(large.length + 110);
    expect(namesIn(at("copy"))).toEqual(namesIn(tree));
    for (const name of ["large", "link", "file-59"])
      expect(same(fs.readFileSync(at(`copy/${name}`)), fs.readFileSync(join(tree, name)))).toBe(true);
    fs.rmSync(at("copy"), { recursive: true });
  };
  const read = async () => expect(same(await vm.files.read(join(tree, "large")), large)).toBe(true);
  const list = async () => {
    const names = [];
    for await (const { name } of vm.files.entries(tree, { pageSize: 5 })) names.push(name);
    expect(names).toEqual(namesIn(tree));
  };
  // The kills come six at a time, which is fewer than an upload has attempts, because all of them may hit the same
  // upload.
  for (let left = KILLS; left > 0; left -= 6) await whileKilled(agent, 6, [upload, copy, read, list]);
  expect([namesIn(agent.workspace), (await vm.stats()).agent.uploads]).toEqual([[], 0]);
});

test("an upload from a stream fails, and leaves the old content and nothing else", async () => {
  const agent = await agentForTest();
  const { files } = await open(agent.target);
  await files.write("file", "old");
  async function* source() {
    yield Buffer.alloc(2 * MiB);
    await agent.crash();
    yield Buffer.alloc(MiB);
  }
  await expect(files.write("file", source())).rejects.toMatchObject({
    code: "INTERRUPTED",
    message: expect.stringContaining("the file is as it was"),
  });
  expect([namesIn(agent.workspace), await files.readText("file")]).toEqual([["file"], "old"]);
});

test("both ends of a tunnel get an error and no end of file, and a wait for a port goes on", async () => {
  const agent = await agentForTest();
  const vm = await open(agent.target);
  const serve = async (address, handle) => {
    const server = createServer({ allowHalfOpen: true }, handle);
    await once(server.listen(address), "listening");
    onTestFinished(() => void server.close());
    return server.address().port;
  };
  const seen = [];
  const port = await serve({ port: 0, host: "127.0.0.1" }, (socket) => {
    socket.on("data", (data) => seen.push(`${data}`));
    socket.on("end", () => seen.push("end")).on("error", ({ code }) => seen.push(code));
  });
  const later = join(agent.dir, "later.sock");
  const waiting = vm.waitForPort(later);
  const tunnel = await vm.dial(port);
  await tunnel.writable.getWriter().write("half");
  await expect.poll(() => seen, PATIENTLY).toEqual(["half"]);
  const reading = failureOf(tunnel.readable.getReader().read());

  await agent.crash();
  expect(await reading).toMatchObject({ code: "UNAVAILABLE" });
  await expect.poll(() => seen, PATIENTLY).toEqual(["half", "ECONNRESET"]);
  await serve(later, (socket) => socket.destroy());
  await waiting;
});
