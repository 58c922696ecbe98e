import { createHash, randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { buffer } from "node:stream/consumers";
import { connect } from "@guestwire/client";
import { debianKernel, parseArchitecture } from "@guestwire/image";
import { build } from "esbuild";
import { afterAll, beforeAll, expect, test } from "vitest";
import { sh } from "../test/guest.ts";
import { createVM, type QemuVM } from "./index.ts";

const HOUR_MS = 3_600_000;
const NODE = "/opt/guestwire/libexec/guestwire-agent --library-path /opt/guestwire/lib /opt/guestwire/libexec/node";

let vm: QemuVM;
beforeAll(async () => {
  vm = await createVM();
});
afterAll(() => vm?.dispose());

/**
 * Installs /tmp/client.cjs in the guest. That program uses the TypeScript client to run `echo` through the target in
 * its argument.
 */
async function installClient() {
  const contents = `import { connect } from "@guestwire/client";
    connect(process.argv[2], { waitMs: 0 })
      .then((vm) => vm.exec({ command: "echo", args: ["reached"] }))
      .then(({ stdout }) => process.stdout.write(stdout), (error) => console.log(error.code));`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    platform: "node",
    write: false,
    define: { GUESTWIRE_BUNDLED: "true", "import.meta.dirname": '"/opt/guestwire/agent"' },
  });
  await sh(vm, "cat > /tmp/client.cjs", { stdin: outputFiles[0].contents });
}

test("it runs Debian's kernel, with guestwire-init as PID 1", async () => {
  const release = basename(await debianKernel(parseArchitecture())).replace("vmlinuz-", "");
  expect(await sh(vm, "uname -r")).toBe(release);
  expect(vm.info.kernelRelease).toBe(release);
  expect(await sh(vm, "readlink /proc/1/exe")).toBe("/opt/guestwire/bin/guestwire-init");
  expect(await sh(vm, "cat /sys/class/net/lo/carrier; ls /sys/class/net")).toBe("1\nlo");
});

test("64 MiB come back from cat with the same hash", async () => {
  const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
  const input = randomBytes(64 << 20);
  const child = await vm.spawn({ command: "cat", stdin: input });
  expect(sha256(await buffer(child.stdout))).toBe(sha256(input));
  expect(await child.exit).toEqual({ kind: "exited", code: 0 });
});

test("signal 40 is signal 40", async () => {
  const { exit } = await vm.execShell("kill -40 $$");
  expect(exit).toEqual({ kind: "signaled", signal: null, signalNumber: 40 });
});

test("the user guest is in two groups and owns a home", async () => {
  expect(await sh(vm, "id -Gn; touch ~/file; echo $HOME", { user: "guest" })).toBe("guest users\n/home/guest");
});

test("a guest process that dials the agent is refused, unless its CID is allowed", async () => {
  await installClient();
  const args = ["--listen", "vsock:5000", "--allow-cid", "1"];
  await using lenient = await vm.spawn({ command: "/opt/guestwire/bin/guestwire-agent", args });
  let log = "";
  for await (const { bytes } of lenient.events()) {
    log += Buffer.from(bytes);
    if (log.includes('"event":"ready"')) break;
  }
  expect(await sh(vm, `${NODE} /tmp/client.cjs vsock:1:5000`), log).toBe("reached");
  expect(await sh(vm, `${NODE} /tmp/client.cjs vsock:1`)).toBe("UNAVAILABLE");
});

test("a step of the wall clock moves no deadline and no duration", async () => {
  const child = await vm.spawn({ command: "cat", timeoutMs: HOUR_MS / 2 });
  await sh(vm, "date -s @$(($(date +%s) + 3600)); sleep 2");
  await child.stdin.close();
  const record = await child.result;
  expect(record).toMatchObject({ status: "exited", exit: { code: 0 } });
  expect(record.usage?.wallMs).toBeGreaterThanOrEqual(2000);
  expect(record.usage?.wallMs).toBeLessThan(HOUR_MS / 2);
});

test("Restored sets the clock and renews the instance, and executions go on", async () => {
  const child = await vm.spawn({ command: "cat", timeoutMs: HOUR_MS });
  const before = vm.info.instanceId;
  expect((await vm.restored({ clock: new Date("2041-02-03T04:00:00Z") })).instanceId).not.toBe(before);
  expect(await sh(vm, "date -u +%FT%H")).toBe("2041-02-03T04");
  await child.stdin.close();
  expect(await child.result).toMatchObject({ status: "exited", exit: { code: 0 } });
});

test("a paused guest answers nothing, and goes on once it is resumed", async () => {
  await vm.pause();
  await expect(vm.refreshInfo({ signal: AbortSignal.timeout(1000) })).rejects.toMatchObject({ code: "ABORTED" });
  // A caller that gives up while it is connecting must not break the guest's other connections.
  await expect(connect(vm.target, { signal: AbortSignal.timeout(1000) })).rejects.toMatchObject({ code: "ABORTED" });
  const waiting = sh(vm, "echo back");
  await vm.resume();
  expect(await waiting).toBe("back");
});

test("a kernel panic ends the guest, fails what waits on it, and shows on the console", async () => {
  await expect(vm.execShell("echo c > /proc/sysrq-trigger")).rejects.toMatchObject({ name: "VMError" });
  expect(await vm.ended).toBe("reset");
  expect(vm.consoleTail()).toContain("Kernel panic");
  await expect(vm.pause()).rejects.toMatchObject({ code: "UNAVAILABLE" });
  expect(existsSync(dirname(vm.target.replace("hvsock:", "")))).toBe(false);
});
