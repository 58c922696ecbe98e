// No Node for musl is at hand, so the addon is only linked by musl's loader, and a small C program stands in for Node.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { runOnHost, unpackPackages } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";
import { runCli, signalPid, startCommand } from "@guestwire/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ROOT } from "../setup/step.mjs";
import { C_FLAGS } from "./compiler.ts";

const MACHINE = process.arch === "x64" ? "x86_64" : "aarch64";
const NATIVE = `native/linux-${process.arch}`;
const scratch = mkdtempSync(join(tmpdir(), "guestwire-musl-"));
const compiler = join(scratch, "musl-gcc");
const built = (name: string): string => join(scratch, "dist", NATIVE, name);
let loader: string;
afterAll(() => rmSync(scratch, { recursive: true }));

beforeAll(async () => {
  const root = await unpackPackages(["musl-dev", "musl", "linux-libc-dev"]);
  loader = join(root, `lib/${MACHINE}-linux-musl/libc.so`);
  // Debian's musl-gcc is gcc with these specs, which name the folders of an installed musl.
  const specs = readFileSync(join(root, `usr/lib/${MACHINE}-linux-musl/musl-gcc.specs`), "utf8");
  writeFileSync(join(scratch, "specs"), specs.replaceAll("/usr/", `${root}/usr/`));
  const folders = [
    `-L${join(loader, "..")}`,
    `-idirafter${root}/usr/include`,
    `-idirafter${root}/usr/include/${MACHINE}-linux-gnu`,
  ];
  const words = [...folders, `-specs=${join(scratch, "specs")}`].map((word) => `'${word}'`);
  writeFileSync(compiler, `#!/bin/sh\nexec gcc "$@" ${words.join(" ")}\n`, { mode: 0o755 });

  symlinkSync(join(ROOT, "agent"), join(scratch, "agent"));
  for (const part of ["addon", "init"]) {
    const script = join(import.meta.dirname, `${part}.ts`);
    await runOnHost([join(ROOT, "node_modules/.bin/tsx"), script], { cwd: scratch, env: { CC: compiler } });
  }
});

test("the C of the benchmark and of the tests compiles too", async () => {
  const files = String(await runOnHost(["git", "ls-files", "-co", "--exclude-standard", "*.c"], { cwd: ROOT }));
  // The name service is a plug-in for glibc itself.
  const others = files
    .split("\n")
    .filter((file) => file && !/^(agent\/(init|keeper)|packages\/linux)\/|nss-/.test(file));
  expect(others).toContain("tools/bench/floor.c");
  for (const file of others)
    await runOnHost([compiler, ...C_FLAGS, "-static", join(ROOT, file), "-o", join(scratch, "out")]);
});

test.each([
  ["musl", () => built("guestwire.node")],
  ["glibc", () => builtFile(`${NATIVE}/guestwire.node`)],
])("the addon, built with %s, needs nothing but musl and Node", async (_, addon) => {
  const { stderr } = await startCommand([loader, "--list", addon()]).result;
  const complaints = stderr.trim().split("\n");
  expect(complaints).toContainEqual(expect.stringContaining("napi_get_cb_info: symbol not found"));
  expect(complaints.filter((line) => !/: (napi|uv)_\w+: symbol not found$/.test(line))).toEqual([]);
});

test("with musl's launcher and keeper, a command outlives the serving process", async () => {
  const bundle = join(scratch, "bundle");
  expect((await runCli(["bundle", "--out", bundle])).code).toBe(0);
  cpSync(built("guestwire-launcher"), join(bundle, "bin/guestwire-agent"));
  cpSync(built("guestwire-keeper"), join(bundle, "agent", NATIVE, "guestwire-keeper"));
  const target = `unix:${join(scratch, "agent.sock")}`;
  const agent = startCommand([join(bundle, "bin/guestwire-agent"), "--listen", target, "--workspace", scratch]);
  const vm = await connect(target);
  onTestFinished(() => vm.close());

  const running = vm.exec({
    command: "sh",
    args: ["-c", "touch began; until [ -e go ]; do sleep 0.1; done; echo on; exit 7"],
  });
  await vm.execShell("until [ -e began ]; do sleep 0.1; done");
  signalPid(Number(/"event":"ready".*"pid":(\d+)/.exec(agent.stderr)?.[1]), "SIGKILL");
  await expect.poll(() => agent.stderr).toContain('"signal":9');
  writeFileSync(join(scratch, "go"), "");
  const { stdout, exit } = await running;
  expect([Buffer.from(stdout).toString(), exit]).toEqual(["on\n", { kind: "exited", code: 7 }]);
  agent.process.kill("SIGTERM");
  expect((await agent.result).code).toBe(0);
  expect((await startCommand([built("guestwire-init"), "--help"]).result).stdout).toContain("guestwire-init");
});

test("a bundle of a Node for musl holds musl and no glibc, and starts that Node", async () => {
  const root = join(scratch, "alpine");
  for (const folder of ["usr/bin", "lib"]) mkdirSync(join(root, folder), { recursive: true });
  cpSync(loader, join(root, `lib/ld-musl-${MACHINE}.so.1`));
  const node = join(root, "usr/bin/node");
  writeFileSync(`${node}.c`, '#include <stdio.h>\nint main(void) { return puts("node.js/v24.0.0") < 0; }\n');
  await runOnHost([compiler, `${node}.c`, "-o", node]);

  const bundle = join(scratch, "musl-bundle");
  expect(await runCli(["bundle", "--node", node, "--out", bundle])).toMatchObject({ code: 0 });
  expect(String(await runOnHost(["find", bundle, "-name", "*.so*"]))).toBe("");
  expect(String(await runOnHost([join(bundle, "bin/guestwire-agent")]))).toBe("node.js/v24.0.0\n");
});
