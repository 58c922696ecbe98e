import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { failureOf, open, openThroughRelay, sharedAgent } from "../../fixtures/guest.ts";

const MiB = 1024 * 1024;
const agent = sharedAgent();
const same = (a, b) => Buffer.compare(a, b) === 0;

function folder(name, { workspace } = agent) {
  mkdirSync(join(workspace, name));
  return join(workspace, name);
}

test.each([0, 1, MiB - 1, MiB, MiB + 1, 3 * MiB + 5])("%i bytes go in and come out", async (size) => {
  const { files } = await open(agent.target);
  const data = randomBytes(size);
  expect(await files.write(`size-${size}`, data)).toMatchObject({
    name: `size-${size}`,
    type: "file",
    size,
    mode: 0o644,
  });
  expect(same(readFileSync(join(agent.workspace, `size-${size}`)), data)).toBe(true);
  expect(same(await files.read(`size-${size}`), data)).toBe(true);
});

test("a source may yield pieces of any size, and use its buffer again", async () => {
  const { files } = await open(agent.target);
  const data = randomBytes(5 * MiB);
  async function* source() {
    const room = Buffer.alloc(2 * MiB);
    for (let at = 0, turn = 0; at < data.length; turn++) {
      const length = data.copy(room, 0, at, at + [3, 0, 70_000, 2 * MiB, MiB - 70_003][turn % 5]);
      at += length;
      yield room.subarray(0, length);
    }
  }
  await files.write("pieces", source());
  await files.write("copy", files.readStream("pieces"));
  expect(same(await files.read("copy"), data)).toBe(true);
  expect(same(await files.read("copy", { offset: MiB + 1, length: MiB }), data.subarray(MiB + 1, 2 * MiB + 1))).toBe(
    true,
  );
  expect(await failureOf(files.read("copy", { maxBytes: MiB }))).toMatchObject({ code: "QUOTA_EXCEEDED" });
});

test("the other calls do what they say", async () => {
  const { files } = await open(agent.target);
  const modifiedAt = new Date("2001-02-03T04:05:06.789Z");
  await files.writeText("tour/a/note", "\uFEFFgrüß", { createParents: true, mode: 0o660, modifiedAt, sync: true });
  await files.makeSymlink("tour/link", "a/note");
  await files.makeDirectory("tour/b/c", { createParents: true, mode: 0o777 });
  await files.write(Buffer.from("tour/\xff", "latin1"), "");
  expect(await files.readText("tour/link")).toBe("\uFEFFgrüß");
  expect(await files.stat("tour/link")).toMatchObject({ type: "file", mode: 0o660, modifiedAt });
  expect(await files.stat("tour/link", { follow: false })).toMatchObject({ type: "symlink", linkTarget: "a/note" });
  await files.move("tour/b/c", "tour/c");
  await files.setAttributes("tour/c", { modifiedAt });
  expect(await files.list("tour")).toMatchObject([
    { name: "a" },
    { name: "b" },
    { name: "c", mode: 0o777, modifiedAt },
    { name: "link" },
    { name: "\uFFFD", nameBytes: Uint8Array.of(255) },
  ]);
  const names = [];
  for await (const { name } of files.entries("tour", { pageSize: 2 })) names.push(name);
  expect(names).toEqual(["a", "b", "c", "link", "\uFFFD"]);
  await files.remove("tour", { recursive: true });
  const path = join(agent.workspace, "tour");
  expect(await failureOf(files.stat("tour"))).toEqual({ code: "NOT_FOUND", errno: "ENOENT", path });
});

test("a write and a read outlast cut connections", async () => {
  const { vm, relay } = await openThroughRelay(agent.target);
  const data = randomBytes(12 * MiB);
  for (const bytes of [100, 2 * MiB, 7 * MiB]) relay.at({ direction: "up", bytes }, "cut");
  await vm.files.write("cut", data);
  for (const bytes of [100, 2 * MiB, 7 * MiB]) relay.at({ direction: "down", bytes }, "cut");
  expect(same(await vm.files.read("cut"), data)).toBe(true);
  expect(relay.faults).toBe(6);
});

test("a write gets through a link on which no connection carries a whole piece", async () => {
  const { vm, relay } = await openThroughRelay(agent.target);
  const data = randomBytes(2 * MiB + 1);
  for (let count = 1; count < 200; count++) relay.at({ direction: "up", bytes: count * 300_000 }, "cut");
  await vm.files.write("chaos", data);
  expect(same(readFileSync(join(agent.workspace, "chaos")), data)).toBe(true);
  expect(relay.faults).toBeGreaterThan(5);
  expect(relay.faults).toBeLessThan(100);
});

test("a file that is replaced while the connection is away is not joined to the old one", async () => {
  const { vm, relay } = await openThroughRelay(agent.target);
  await vm.files.write("changing", Buffer.alloc(32 * MiB, 1));
  const reader = vm.files.readStream("changing").getReader();
  await reader.read();
  await vm.files.write("changing", Buffer.alloc(32 * MiB, 2));
  relay.cut();
  const rest = async () => {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) expect(piece.value.at(-1)).toBe(1);
  };
  expect(await failureOf(rest())).toMatchObject({ code: "INTERRUPTED" });
});

test.each([
  ["only grows", "echo more >> log", "read"],
  ["is rewritten and grows", "printf xx 1<> log; echo more >> log", "INTERRUPTED"],
])("a file that %s while the connection is away, twice", async (name, change, outcome) => {
  const { vm, relay } = await openThroughRelay(agent.target);
  const cwd = folder(name);
  writeFileSync(join(cwd, "log"), randomBytes(48 * MiB));
  const parts = [];
  let received = 0;
  const changes = [
    [0, "echo first >> log"],
    [20 * MiB, change],
  ];
  const read = async () => {
    for await (const part of vm.files.readStream(join(cwd, "log"))) {
      parts.push(part);
      received += part.length;
      if (!(received > changes[0]?.[0])) continue;
      execFileSync("sh", ["-c", changes.shift()[1]], { cwd });
      relay.cut();
    }
    return same(Buffer.concat(parts), readFileSync(join(cwd, "log"))) && "read";
  };
  expect(await read().catch(({ code }) => code)).toBe(outcome);
});

test("text that is not UTF-8 is refused, though a range may cut a character", async () => {
  const { files } = await open(agent.target);
  await files.write("latin1", Buffer.from("grüß", "latin1"));
  expect(await failureOf(files.readText("latin1"))).toMatchObject({ code: "INVALID_ARGUMENT", field: "path" });
  await files.write("utf8", "über");
  expect(await files.readText("utf8", { offset: 1, lossy: true })).toBe("\uFFFDber");
  await expect(files.readText("utf8", { offset: 1 })).rejects.toThrow("the range cuts a character");
});

test.each(["its signal", "its source"])(
  "a write that is stopped by %s leaves the old content, and nothing else",
  async (by) => {
    const vm = await open(agent.target);
    const dir = folder(by);
    writeFileSync(join(dir, "file"), "old");
    const controller = new AbortController();
    async function* source() {
      for (let count = 0; count < 5; count++) yield Buffer.alloc(MiB);
      if (by === "its source") throw Object.assign(new Error("no more"), { code: "MINE" });
      controller.abort();
      await new Promise(() => {});
    }
    const { code } = await failureOf(vm.files.write(join(dir, "file"), source(), { signal: controller.signal }));
    expect(code).toBe(by === "its source" ? "MINE" : "ABORTED");
    expect([readdirSync(dir), readFileSync(join(dir, "file"), "utf8")]).toEqual([["file"], "old"]);
    expect((await vm.stats()).agent.uploads).toBe(0);
  },
);

test("an agent that is killed during an upload leaves no file, and its successor says so", async () => {
  const first = await agentForTest();
  const vm = await open(first.target);
  async function* source() {
    yield Buffer.alloc(2 * MiB);
    await first.kill("SIGKILL");
    await agentForTest({ dir: first.dir });
    yield Buffer.alloc(MiB);
  }
  expect(await failureOf(vm.files.write("file", source()))).toMatchObject({ code: "INTERRUPTED" });
  expect(readdirSync(first.workspace)).toEqual([]);
});

test("an agent removes the hidden file that its killed predecessor had noted", async () => {
  const [state, dir] = [folderForTest(), folderForTest()];
  const hidden = join(dir, ".guestwire-0123456789abcdef");
  writeFileSync(hidden, "half");
  mkdirSync(join(state, "file-changes"));
  writeFileSync(join(state, "file-changes/note"), JSON.stringify({ hidden }));
  await agentForTest({ args: ["--state-dir", state] });
  await expect.poll(() => readdirSync(dir), { timeout: 20_000 }).toEqual([]);
});

test("a silent source keeps its upload alive, and a vanished caller does not", async () => {
  const { target } = await agentForTest({ args: ["--upload-idle-ms", "1500", "--max-uploads", "1"] });
  const [vm, other] = [await open(target), await open(target)];
  async function* source(pause) {
    yield Buffer.alloc(MiB);
    await pause();
  }
  expect(
    (
      await vm.files.write(
        "slow",
        source(() => setTimeout(2000)),
      )
    ).size,
  ).toBe(MiB);
  let second: Promise<unknown> | undefined;
  const vanish = async () => {
    second = other.files.write("second", Buffer.alloc(2 * MiB));
    await vm.close();
  };
  expect(await failureOf(vm.files.write("left", source(vanish)))).toMatchObject({ code: "ABORTED" });
  expect(await second).toMatchObject({ size: 2 * MiB });
  expect((await other.stats()).agent.uploads).toBe(0);
});

test("an unread stream holds the agent back, and cancelling it closes the file", async () => {
  const { vm, relay } = await openThroughRelay(agent.target);
  execFileSync("truncate", ["-s", "4G", join(agent.workspace, "sparse")]);
  const isOpen = () =>
    readdirSync(`/proc/${agent.pid}/fd`).some((fd) => {
      try {
        return readlinkSync(`/proc/${agent.pid}/fd/${fd}`).endsWith("/sparse");
      } catch {
        return false;
      }
    });
  const reader = vm.files.readStream("sparse").getReader();
  await reader.read();
  await setTimeout(500);
  expect(await vm.files.read("sparse", { offset: 2 ** 32 - 2 })).toHaveLength(2);
  expect([relay.bytes.down < 16 * MiB, isOpen()]).toEqual([true, true]);
  await reader.cancel();
  await expect.poll(isOpen, { timeout: 20_000 }).toBe(false);
});

test.runIf(process.getuid() === 0)("calls of several users at once each have their own rights", async () => {
  const own = await agentForTest({ args: ["--user", "61001", "--disable", "exec"] });
  chmodSync(own.dir, 0o755);
  const { files } = await open(own.target);
  const dir = folder("shared", own);
  chmodSync(dir, 0o1777);
  symlinkSync("/proc/sys/kernel/cad_pid", join(dir, "roots"));
  const users = [undefined, "0", "61002", "61003"];
  await Promise.all(
    Array.from({ length: 80 }, async (_, index) => {
      const user = users[index % 4];
      await files.write(`shared/${index}`, "x", { user, mode: 0o600 });
      expect(statSync(join(dir, String(index))).uid).toBe(Number(user ?? 61001));
      expect(await failureOf(files.read(`shared/${index}`, { user: "61004" }))).toMatchObject({ errno: "EACCES" });
    }),
  );
  expect(await failureOf(files.read("shared/roots"))).toMatchObject({ code: "PERMISSION_DENIED" });
  expect(await failureOf(files.read("/proc/1/maps"))).toMatchObject({ code: "PERMISSION_DENIED" });
});

test("what is turned off says so", async () => {
  const vm = await open((await agentForTest({ args: ["--disable", "files,tunnel"] })).target);
  for (const call of [vm.files.stat("."), vm.files.read("x"), vm.files.write("x", "")].map(failureOf))
    expect(await call).toMatchObject({ code: "DISABLED", capability: "files" });
  for (const call of [vm.dial(1), vm.forward(1), vm.waitForPort(1)].map(failureOf))
    expect(await call).toMatchObject({ code: "DISABLED", capability: "tunnel" });
});
