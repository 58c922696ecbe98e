import { randomBytes } from "node:crypto";
import { buffer, text } from "node:stream/consumers";
import { isRunning } from "@guestwire/testing/scoped";
import { describe, expect, test, vi } from "vitest";
import { open, readUntil, sh, sharedAgent, utf8, withoutFrames } from "../fixtures/guest.ts";
import { linkTo } from "./node/connect.ts";
import { openVM } from "./vm.ts";

const agent = sharedAgent();
const ok = { kind: "exited", code: 0 };

/** Opens a client whose link cannot stream in both directions, like a browser's, so that it cannot use Attach. */
async function openUnary() {
  const link = Object.assign(linkTo({ kind: "unix", path: agent.socketPath }, {}), { duplex: false });
  return openVM(agent.target, link, {});
}

describe.each([
  ["by Attach", () => open(agent.target)],
  ["by Attach over HTTP/2", async () => open(await withoutFrames(agent.socketPath))],
  ["by Stream and unary calls", openUnary],
])("%s", (_, connect) => {
  test("answers a prompt, and gets each stream apart", async () => {
    await using vm = await connect();
    const child = await vm.spawn(sh('printf "name? "; read n; echo "hi $n"; echo bye >&2; exit 3'));
    expect(child.pid).toBeGreaterThan(1);
    await readUntil(child.stdout.values({ preventCancel: true }), "name? ");
    await child.stdin.getWriter().write("bo\n");
    expect(await Promise.all([text(child.stdout), text(child.stderr)])).toEqual(["hi bo\n", "bye\n"]);
    expect(await child.exit).toEqual({ kind: "exited", code: 3 });
    expect(await child.result).toMatchObject({ status: "exited", outputBytes: 16 });
    await expect.poll(async () => (await vm.executions.get(child.id)).acknowledged).toBe(16);
  });

  test("echoes 24 MiB written from one buffer that is reused", async () => {
    await using vm = await connect();
    const child = await vm.spawn({ command: "cat" });
    const [all, reused] = [randomBytes(24 << 20), Buffer.alloc(3 << 15)];
    const echoed = buffer(child.stdout);
    const writer = child.stdin.getWriter();
    for (let at = 0; at < all.length; at += reused.length)
      await writer.write(reused.fill(all.subarray(at, at + reused.length)));
    await writer.close();
    expect(all.equals(await echoed)).toBe(true);
  });

  test("tells the writer of a closed input, and nothing else is harmed", async () => {
    await using vm = await connect();
    const child = await vm.spawn(sh("head -c 1; exit 3"));
    await expect(child.stdin.getWriter().write(Buffer.alloc(32 << 20, "a"))).rejects.toMatchObject({
      code: "IO_FAILED",
      detail: { errno: "EPIPE" },
    });
    expect([await text(child.stdout), await child.exit]).toEqual(["a", { kind: "exited", code: 3 }]);
  });

  test("a terminal has its size, follows a resize before later input, and takes Ctrl-C", async () => {
    await using vm = await connect();
    const term = await vm.terminal({ ...sh("stty size; read x; stty size; exec cat"), cols: 113, rows: 37 });
    await readUntil(term, "37 113\r\n");
    term.resize(100, 30);
    term.resize(120, 32);
    term.write("\n");
    await readUntil(term, "32 120\r\n");
    term.write("\x03");
    expect(await term.exit).toMatchObject({ signal: "SIGINT" });
  });
});

test("input may be none, or given whole", async () => {
  const vm = await open(agent.target);
  const none = await vm.spawn({ command: "cat", stdin: false });
  expect(await text(none.stdout)).toBe("");
  await expect(none.stdin.getWriter().write("x")).rejects.toMatchObject({ code: "INVALID_STATE" });
  expect(await text((await vm.spawn({ command: "sort", stdin: "b\na\n" })).stdout)).toBe("a\nb\n");
});

test("the exit is told while output is unread, and all of it can still be read", async () => {
  const vm = await open(agent.target);
  const child = await vm.spawn(sh("head -c 3000000 /dev/zero"));
  expect(await child.exit).toEqual(ok);
  expect((await buffer(child.stdout)).length).toBe(3_000_000);
});

test("cancelling a stream drops its output and frees the other", async () => {
  const vm = await open(agent.target);
  const child = await vm.spawn(sh("head -c 30000000 /dev/zero >&2; echo done"));
  await child.stderr.cancel();
  expect(await text(child.stdout)).toBe("done\n");
});

test("a failed start rejects, and so does one whose signal fires", async () => {
  const vm = await open(agent.target);
  await expect(vm.spawn({ command: "no-such-program" })).rejects.toMatchObject({ code: "START_FAILED" });
  const abort = new AbortController();
  const starting = vm.spawn({ command: "sleep", args: ["60"], id: "aborted", signal: abort.signal });
  // After one tick the request has been sent, but its answer cannot have arrived yet.
  await new Promise(process.nextTick);
  abort.abort();
  await expect(starting).rejects.toMatchObject({ code: "ABORTED" });
  expect((await vm.executions.get("aborted")).status).toBe("cancelled");
});

test("a signal reaches its scope", async () => {
  const vm = await open(agent.target);
  const child = await vm.spawn(sh("sleep 60 & echo $!; wait"));
  const sleeper = Number(await readUntil(child.events(), "\n"));
  await expect(child.kill("SIGNOPE")).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  expect(await child.kill()).toBe(true);
  expect([await child.exit, isRunning(sleeper)]).toMatchObject([{ signal: "SIGTERM" }, true]);
  expect(await vm.executions.kill(child.id, 9, { scope: "process-group" })).toBe(true);
  expect((await child.result).status).toBe("exited");
});

test("dispose stops what was started and its survivors, and leaves what is detached", async () => {
  const [vm, other] = [await open(agent.target), await open(agent.target)];
  const sleep = { command: "sleep", args: ["60"] };
  const survivor = Number(utf8((await vm.exec(sh("sleep 60 & echo $!"))).stdout));
  const [child, later, detached] = await Promise.all([
    vm.spawn(sleep),
    vm.spawn(sleep),
    vm.spawn({ ...sleep, detached: true }),
  ]);
  await later.detach();
  await vm.dispose();
  expect([survivor, child.pid, later.pid, detached.pid].map(isRunning)).toEqual([false, false, true, true]);
  expect(await child.result).toMatchObject({ status: "cancelled", cause: "cancel" });
  await expect(vm.exec({ command: "true" })).rejects.toMatchObject({ code: "ABORTED" });
  for (const { id } of [later, detached]) await other.executions.cancel(id);
});

test("close only disconnects, and the same key comes back", async () => {
  const [vm, other] = [await open(agent.target), await open(agent.target)];
  const child = await vm.spawn(sh("echo a; read x; echo $x"));
  await readUntil(child.events(), "a\n");
  await vm.close();
  await expect(child.exit).rejects.toMatchObject({ code: "ABORTED" });
  await expect(other.attach(child.id)).rejects.toMatchObject({ code: "ALREADY_ATTACHED" });
  const again = await other.attach(child.id, { ownerKey: child.ownerKey, cursor: 2 });
  await again.stdin.getWriter().write("b\n");
  expect(await text(again.stdout)).toBe("b\n");
});

test("a takeover ends the old owner for good", async () => {
  const vm = await open(agent.target);
  const first = await vm.spawn({ command: "cat" });
  const second = await vm.attach(first.id, { takeover: true });
  await expect(first.exit).rejects.toMatchObject({ code: "ALREADY_ATTACHED" });
  await second.stdin.close();
  expect(await second.exit).toEqual(ok);
});

test("a gap is never hidden", async () => {
  const vm = await open(agent.target);
  const { id, result } = await vm.spawn({ ...sh("head -c 1000000 /dev/zero"), detached: true, retainBytes: 1000 });
  const { retainedFrom } = await result;
  const gap = { stream: "gap", missingBytes: retainedFrom, cursor: retainedFrom };
  const observe = (options) => vm.attach(id, { readOnly: true, ...options });
  expect((await (await observe()).events().next()).value).toMatchObject(gap);
  expect((await vm.executions.readOutput(id)).events[0]).toMatchObject(gap);
  await expect(text((await observe()).stdout)).rejects.toMatchObject({ code: "EXPIRED" });
  const onGap = vi.fn();
  expect((await buffer((await observe({ onGap })).stdout)).length).toBe(1_000_000 - retainedFrom);
  expect(onGap.mock.calls).toMatchObject([[gap]]);
});

test("a stalled observer slows nobody, still learns the exit, and then gets a gap", async () => {
  const vm = await open(agent.target);
  const child = await vm.spawn(sh("echo go; read x; head -c 40000000 /dev/zero"));
  const observer = await vm.attach(child.id, { readOnly: true });
  const events = observer.events();
  let cursor = (await events.next()).value.cursor;
  await expect(observer.stdin.getWriter().write("x")).rejects.toMatchObject({ code: "INVALID_STATE" });
  await child.stdin.close();
  expect((await buffer(child.stdout)).length).toBe(40_000_003);
  expect(await observer.exit).toEqual(ok);
  const kinds = new Set();
  for await (const event of events) {
    kinds.add(event.stream);
    cursor += event.missingBytes ?? event.bytes.length;
  }
  expect([cursor, kinds]).toEqual([40_000_003, new Set(["stdout", "gap"])]);
});

test("records are listed across pages, awaited, read and released", async () => {
  const vm = await open(agent.target);
  const labels = { batch: "paged" };
  for (let index = 0; index < 101; index++) await vm.exec({ command: "true", labels, id: `paged-${index}` });
  const { id, stdin } = await vm.spawn({ command: "cat", detached: true, labels, id: "paged-101" });
  const ids = async (options) => (await vm.executions.list({ labels, ...options })).map((record) => record.id);
  expect(await ids()).toEqual(Array.from({ length: 102 }, (_, index) => `paged-${index}`));
  expect(await ids({ statuses: ["running"] })).toEqual([id]);
  expect((await vm.executions.wait(id, { waitMs: 10 })).status).toBe("running");
  await new Blob(["hello"]).stream().pipeTo(stdin);
  expect((await vm.executions.wait(id)).exit).toEqual(ok);
  const page = await vm.executions.readOutput(id, { cursor: 1 });
  expect([utf8(page.events[0].bytes), page.cursor, page.done]).toEqual(["ello", 5, true]);
  await vm.executions.release(id);
  await expect(vm.executions.get(id)).rejects.toMatchObject({ code: "EXPIRED" });
});

test("a terminal is detached with its last input, reattached with history, and hung up", async () => {
  const [vm, other] = [await open(agent.target), await open(agent.target)];
  const first = await vm.terminal(sh('echo before; read x; echo "got $x"; exec sleep 60'));
  await readUntil(first, "before");
  first.write("it\n");
  await first.detach();
  await vm.dispose();
  const second = await other.terminal({ id: first.id, cols: 50 });
  expect(await readUntil(second, "got it")).toMatch(/^before/);
  expect((await other.executions.get(first.id)).terminal).toEqual({ cols: 50, rows: 24 });
  await second.close();
  expect(await second.exit).toMatchObject({ signal: "SIGHUP" });
});

test("5,000 cancelled calls harm no other execution", async () => {
  const onConnection = vi.fn();
  const vm = await open(agent.target, { onConnection });
  const child = await vm.spawn({ command: "cat" });
  for (let round = 0; round < 20; round++) {
    const abort = new AbortController();
    const waits = Array.from({ length: 250 }, () => vm.executions.wait(child.id, { signal: abort.signal }));
    await vm.refreshInfo();
    abort.abort();
    const codes = (await Promise.allSettled(waits)).map(({ reason }) => reason.code);
    expect(new Set(codes)).toEqual(new Set(["ABORTED"]));
  }
  await new Blob(["unharmed"]).stream().pipeTo(child.stdin);
  expect(await text(child.stdout)).toBe("unharmed");
  expect(onConnection).not.toHaveBeenCalled();
});
