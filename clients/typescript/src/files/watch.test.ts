// Tests the parts of watching that only the TypeScript client has. The conformance suite covers what every client must
// do.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { connect as connectInBrowser } from "../browser/index.ts";
import { connect } from "../index.ts";

test("leaving the loop and the caller's signal each end the watch in the guest", async () => {
  const agent = await agentForTest({ args: ["--max-watches", "1"] });
  await using vm = await connect(agent.target);
  const watch = await vm.files.watch(".", { exclude: "skipped" });
  for (const name of ["skipped", "a", "b"]) mkdirSync(join(agent.workspace, name));
  for await (const event of watch) {
    expect(event).toEqual({ type: "created", path: "a", isDirectory: true, cursor: watch.cursor });
    break;
  }
  expect(await watch.next()).toMatchObject({ done: true });

  const stop = new AbortController();
  const stopped = await vm.files.watch(".", { signal: stop.signal });
  const waiting = stopped.next();
  stop.abort();
  await expect(waiting).rejects.toMatchObject({ code: "ABORTED" });
  await stopped.close();
  await expect(vm.files.watch(".", { signal: stop.signal })).rejects.toMatchObject({ code: "ABORTED" });
  await expect(vm.files.watch(".", { recursively: true })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  await vm.files.watch(".");
});

test("a caller that is busy for longer than watch_idle_ms loses no event", async () => {
  const agent = await agentForTest({ args: ["--watch-idle-ms", "1500"] });
  await using vm = await connect(agent.target);
  const watch = await vm.files.watch(".");
  mkdirSync(join(agent.workspace, "meanwhile"));
  await setTimeout(2200);
  expect((await watch.next()).value).toMatchObject({ type: "created", path: "meanwhile" });
});

test("a caller whose watch has ended in the guest gets overflow, and then events again", async () => {
  const agent = await agentForTest();
  await using vm = await connect(agent.target);
  const watch = await vm.files.watch(".");
  await (await vm.files.watch(".", { cursor: watch.cursor })).close();
  mkdirSync(join(agent.workspace, "missed"));
  expect((await watch.next()).value).toMatchObject({ type: "overflow", path: "." });
  const waiting = watch.next();
  mkdirSync(join(agent.workspace, "seen"));
  expect((await waiting).value).toMatchObject({ type: "created", path: "seen" });
});

test("it works in the browser's client, which has only fetch", async () => {
  const tokenFile = join(folderForTest(), "token");
  writeFileSync(tokenFile, "the-token-of-the-agent");
  const agent = await agentForTest({ args: ["--listen", "tcp:127.0.0.1:0", "--token-file", tokenFile] });
  const url = agent.addresses.find((address) => address.startsWith("tcp:")).replace("tcp:", "http://");
  await using vm = await connectInBrowser(url, { token: "the-token-of-the-agent" });
  await using watch = await vm.files.watch(".");
  await vm.files.writeText("note", "text");
  expect((await watch.next()).value).toMatchObject({ type: "created", path: "note" });
});
