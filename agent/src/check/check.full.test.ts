import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, mkdirSync, readdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { startCommand } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";

import { AGENT, check } from "../../test/run-check.ts";

const USER = 1500;

test("a system call that the kernel lacks is noticed", async () => {
  const refuse = join(folderForTest(), "refuse-call");
  execFileSync(process.env.CC ?? "cc", ["-o", refuse, join(import.meta.dirname, "../../test/refuse-call.c")]);
  const lines = {
    pidfd_open: /^MISSING +pidfds: ENOSYS/m,
    pidfd_send_signal: /^MISSING +pidfds: pidfd_send_signal/m,
    socketpair: /^MISSING +keeper: .*cannot start the agent/m,
    memfd_create: /^MISSING +shared memory: ENOSYS/m,
    faccessat2: /^missing +file calls: ENOSYS.*faccessat2/m,
    renameat2: /^missing +file calls: ENOSYS.*renameat2/m,
  };
  for (const [call, line] of Object.entries(lines)) {
    const { code, stdout } = await check([], [refuse, call]);
    expect([code, stdout], call).toEqual([line.source.includes("MISSING") ? 1 : 0, expect.stringMatching(line)]);
  }
  // Container runtimes often refuse clone3, which matters only with cgroups.
  const cgroups = ["--cgroup-root", folderForTest()];
  expect((await check([], [refuse, "clone3"])).code).toBe(0);
  expect((await check(cgroups, [refuse, "clone3"])).stdout).toMatch(/^MISSING +starts in a cgroup: clone3/m);
  expect((await check(cgroups)).stdout).toMatch(/^ok +starts in a cgroup$/m);
});

test.each([
  ["shared memory", [], ["prlimit", "--fsize=1000000"]],
  ["--cgroup-root", ["--cgroup-root", "/no/such/folder"], []],
  ["default user", ["--user", "no-such-user"], []],
  ["default rlimits", ["--ulimit", "nofile=4000000000"], []],
])("it fails if the agent could not start for its %s", async (name, flags, prefix) => {
  expect(await check(flags, prefix)).toMatchObject({ code: 1, stdout: expect.stringContaining(`MISSING  ${name}: `) });
  const workspace = ["--workspace", folderForTest()];
  expect((await startCommand([...prefix, ...AGENT, ...flags, ...workspace], { input: "" }).result).code).toBe(2);
});

describe("the workspace", () => {
  const folder = (path: string, mode: number, uid = 0, files: string[] = []): void => {
    mkdirSync(path);
    for (const name of files) writeFileSync(join(path, name), "");
    chmodSync(path, mode);
    chownSync(path, uid, uid);
  };
  /** `lack` is undefined where the user can write. */
  const cases: { name: string; below?: string; flags?: string[]; make(path: string): void; lack?: RegExp }[] = [
    { name: "missing", below: "a/b", make: () => {} },
    { name: "the user's", make: (path) => folder(path, 0o700, USER) },
    { name: "root's and empty", make: (path) => folder(path, 0o700) },
    {
      name: "root's, and to stay so",
      flags: ["--keep-workspace-owner"],
      make: (path) => folder(path, 0o755),
      lack: /uid 0/,
    },
    { name: "root's and in use", make: (path) => folder(path, 0o755, 0, ["file"]), lack: /belongs to uid 0/ },
    { name: "another user's", make: (path) => folder(path, 0o755, 1501), lack: /belongs to uid 1501/ },
    { name: "the user's, but not writable", make: (path) => folder(path, 0o555, USER), lack: /EACCES/ },
    { name: "in a closed folder", below: "a", make: (path) => folder(path, 0o700), lack: /cannot be made.*EACCES/ },
    { name: "below a file", below: "a", make: (path) => writeFileSync(path, ""), lack: /cannot be made.*not a folder/ },
    { name: "a link to nothing", make: (path) => symlinkSync("nothing", path), lack: /ENOENT/ },
    { name: "in /sys", below: "no-such", make: (path) => symlinkSync("/sys", path), lack: /belongs to the kernel/ },
  ];

  test.runIf(process.getuid?.() === 0).for(cases)("$name: the verdict is what a command then finds", async (each) => {
    const dir = folderForTest();
    chmodSync(dir, 0o755);
    each.make(join(dir, "work"));
    const flags = ["--user", String(USER), "--workspace", join(dir, "work", each.below ?? ""), ...(each.flags ?? [])];
    const state = (): unknown[] =>
      ["", ...readdirSync(dir)].map((name) => statSync(join(dir, name), { throwIfNoEntry: false })?.ctimeMs);
    const before = state();
    const { stdout } = await check(flags);
    expect(state()).toEqual(before);
    expect(/^\w+ +workspace\b.*/m.exec(stdout)?.[0]).toMatch(each.lack ?? /^ok /);

    const vm = await connect(`command:${[...AGENT, ...flags].map((word) => `'${word}'`).join(" ")}`);
    onTestFinished(() => vm.close());
    const made = await vm.exec({ command: "touch", args: ["made"] }).catch(() => undefined);
    expect(made?.exit.kind === "exited" && made.exit.code === 0).toBe(each.lack === undefined);
  });
});
