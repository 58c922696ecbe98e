// These run the launcher in the test's own process, to see what it holds and what it asks of the system.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { listOrphans, reap } from "@guestwire/linux";
import { expect, test, vi } from "vitest";
import { Fault } from "../../fault.ts";
import { ProcTracker } from "../tree/proc-tracker.ts";
import { stopTree } from "../tree/stop.ts";
import { launch } from "./launch.ts";

vi.mock("@guestwire/linux", async (original) => {
  const linux = await original();
  return { ...linux, listOrphans: vi.fn(linux.listOrphans) };
});

const tracker = new ProcTracker();
const ignore = () => {};
let count = 0;

function requestFor(command, args) {
  const io = { kind: "captured" };
  return { command, args, cwd: "/", env: { A: "b" }, user: "", scriptArgs: [], limits: {}, rlimits: {}, io };
}

async function runToExit(request) {
  const options = { request, defaults: { env: {}, user: "", workspace: "/" }, tracker, onTreeEmpty: ignore };
  const launched = await new Promise((resolve) => launch({ ...options, marker: `test/${count++}` }, resolve));
  if (launched instanceof Fault) throw launched;
  await new Promise((resolve) => launched.pidfd.whenReadable(() => reap(launched.pidfd) && resolve()));
  launched.pidfd.close();
  launched.stdio.close();
  launched.tree.leaderEnded();
  return launched;
}

test("what a launch returns holds no part of the request", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const parts = [];
  const watched = () => {
    const request = requestFor(new TextEncoder().encode("true"), ["x"]);
    parts.push(...[request, request.command, request.args, request.env, request.io].map((part) => new WeakRef(part)));
    return request;
  };
  const launched = await runToExit(watched());
  const held = () => {
    collect();
    return parts.filter((part) => part.deref()).length;
  };
  await expect.poll(held).toBe(0);
  expect(launched.command).toBe("true");
});

test("beside a daemon, neither an exit nor a look at a small tree goes through every process", async () => {
  const daemon = await runToExit(requestFor("sh", ["-c", "sleep 600 &"]));
  expect(daemon.tree.populated).toBe(true);
  listOrphans.mockClear();
  for (let round = 0; round < 20; round++) {
    expect((await runToExit(requestFor("true", []))).tree.populated).toBe(false);
    const { tree } = await runToExit(requestFor("sh", ["-c", "sleep 600 &"]));
    expect(tree.members()).toHaveLength(1);
    await stopTree(tree, 0);
  }
  // The pids may wrap around once meanwhile, and the executions of that moment then do need a scan.
  expect(listOrphans.mock.calls.length).toBeLessThan(10);
  expect((await stopTree(daemon.tree, 0)).killed).toHaveLength(1);
});
