import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  closeSync,
  linkSync,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { fileCall, makeCalls } from "@guestwire/linux";
import { startCli } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test, vi } from "vitest";
import { dir, file, hardLink, ociFiles, symlink, tar } from "../../test/archives.ts";
import { jobForTest, SMALL_BUNDLE, saved } from "../../test/sources.ts";
import { text } from "../file-tree.ts";
import { provideProgram } from "../provide.ts";
import { provideE2fsprogs } from "./e2fsprogs.ts";
import { cachedDisk, makeDisk } from "./make-disk.ts";

const MiB = 1 << 20;
const request = (source, more = {}) => ({ source, bundle: SMALL_BUNDLE, sizeBytes: 32 * MiB, progress() {}, ...more });
const attributes = (values) => ({
  pax: Object.fromEntries(Object.entries(values).map(([name, value]) => [`SCHILY.xattr.${name}`, value])),
});

/** Makes a disk, and checks it with e2fsck. The returned `ask` runs a debugfs command on it. */
async function build(source, more = {}) {
  const out = join(folderForTest(), "disk");
  const disk = await makeDisk(request(source, more), out);
  expect(readdirSync(dirname(out))).toEqual(["disk"]);
  const run = async (name, args, input = "") => {
    const [program, ...first] = (await provideProgram({ name, package: "e2fsprogs" })).command;
    const { status, stdout } = spawnSync(program, [...first, ...args, out], {
      input: Buffer.from(input, "latin1"),
      maxBuffer: 8 * MiB,
    });
    expect(status, String(stdout)).toBe(0);
    return stdout.toString("latin1");
  };
  await run("e2fsck", ["-fn"]);
  const ask = async (command) => (await run("debugfs", ["-f", "-"], `${command}\n`)).replace(/^.*\n/, "");
  return { ...disk, out, ask };
}

test("the disk has each file's owner, mode, time, links, type and bytes", async () => {
  const bytes = randomBytes(MiB + 5);
  const long = `${"d".repeat(255)}/`.repeat(8) + "\xff".repeat(255);
  const lower = tar(
    dir(".", { mode: 0o751 }),
    file("su", bytes, { mode: 0o6755, uid: 3_000_000, gid: 70_000, modifiedS: 0x60000000 }),
    dir("locked", { mode: 0o500, uid: 7 }),
    file("locked/secret", "hidden", { mode: 0 }),
    file(long, "long"),
    symlink("far", "t".repeat(1024)),
    file("dev/big", "", { type: "3", major: 300, minor: 70_000 }),
    file("dev/sda", "", { type: "4", major: 8, minor: 1 }),
    file("pipe", "", { type: "6" }),
    file("lost+found"),
  );
  const upper = tar(hardLink("locked/twin", "su"), hardLink("long-twin", long), hardLink("far-twin", "far"));
  const { ask } = await build(saved(ociFiles({ layers: [lower, upper] })));
  const su = await ask("stat su");
  expect(su).toMatch(/Mode: +06755.*User: 3000000 +Group: 70000.*Links: 2.*mtime: 0x60000000/s);
  expect(await ask("stat locked/twin")).toBe(su);
  expect((await ask("cat su")) === bytes.toString("latin1")).toBe(true);
  expect(await ask("stat /")).toMatch(/Mode: +0751/);
  expect(await ask("stat locked")).toMatch(/Type: directory +Mode: +0500.*User: +7 /s);
  expect(await ask("stat locked/secret")).toMatch(/Mode: +0000/);
  expect([await ask("cat locked/secret"), await ask(`cat ${long}`), await ask("cat long-twin")]).toEqual([
    "hidden",
    "long",
    "long",
  ]);
  expect(await ask("stat far-twin")).toMatch(/Type: symlink.*Size: 1024.*Links: 2/s);
  expect(await ask("stat dev/big")).toMatch(/Type: character special.*number: 300:70000/s);
  expect(await ask("stat dev/sda")).toMatch(/Type: block special.*number: 08:01/s);
  expect(await ask("stat pipe")).toContain("Type: FIFO");
  expect(await ask("stat sbin/init")).toContain("/opt/guestwire/bin/guestwire-init");
});

test("extended attributes are kept whatever the names, none of which is taken for a command", async () => {
  const trap = join(folderForTest(), "written");
  // A file capability with cap_setuid and cap_net_raw. The bit of cap_setuid makes a byte that is not valid UTF-8.
  const capability = Buffer.from("0100000280200000000000000000000000000000", "hex").toString("latin1");
  const acl = Buffer.from(
    "0200000001000600ffffffff02000400d204000004000400ffffffff10000400ffffffff20000400ffffffff",
    "hex",
  );
  const odd = '"\nrm ping\n<2> \xff';
  const layer = tar(
    dir(".", attributes({ "user.root": "r" })),
    file("ping", "", attributes({ "security.capability": capability, "com.apple.provenance": "x" })),
    file("shared", "", attributes({ "system.posix_acl_access": acl.toString("latin1") })),
    dir(odd, attributes({ "user.folder": "f" })),
    file(`${odd}/${odd}`, "", attributes({ 'user.a "b"': "\0\n\xff", [`user.x\ndump ping ${trap}`]: "" })),
    hardLink("plain", `${odd}/${odd}`),
    file("large", "", attributes({ "user.fits": "v".repeat(4000), "user.huge": "v".repeat(5000) })),
  );
  const { ask, warnings } = await build(saved(ociFiles({ layers: [layer] })));
  expect(await ask("ea_list ping")).toMatch(
    /^Extended attributes:\n +security.capability \(20\) = 01 00 00 02 80 20 00[ 0]+\n$/,
  );
  expect(await ask("ea_list /")).toContain('user.root (1) = "r"');
  expect(await ask("ea_get -x shared system.posix_acl_access")).toContain("02 00 04 00 d2 04 00 00");
  expect(await ask("ea_list plain")).toMatch(/user.a \\?"b\\?" \(3\) = 00 0a ff/);
  expect(await ask("ea_list large")).toContain("user.fits (4000)");
  const [, folder] = /\/(\d+)\/040755\/0\/0\/"\n/.exec(await ask("ls -p /"));
  expect(await ask(`ea_list <${folder}>`)).toContain("user.folder");
  expect(warnings).toEqual([expect.stringMatching(/"user.x\\ndump .*, and 1 more, was left out/)]);
  expect(readdirSync(dirname(trap))).toEqual([]);
});

test("a folder keeps its modes, hard links and attributes, and is not changed", async () => {
  const source = saved({ "bin/sh": "shell" });
  const shell = join(source, "bin/sh");
  linkSync(shell, join(source, "twin"));
  const fd = openSync(shell, "r");
  const [result] = await makeCalls([fileCall.setAttribute(fd, "user.note", Buffer.from("kept"))], undefined, "stop");
  closeSync(fd);
  chmodSync(shell, 0o4711);
  const listing = () => String(execFileSync("find", [source, "-printf", "%p %C@\n"]));
  const before = listing();
  const { ask, out, sizeBytes } = await build(source, { sizeBytes: undefined });
  expect(await ask("stat twin")).toMatch(new RegExp(`Mode: +04711.*User: +${process.getuid()} .*Links: 2`, "s"));
  // The attribute is expected only if it could be set, because not every /tmp supports extended attributes.
  expect((await ask("ea_list twin")).includes('user.note (4) = "kept"')).toBe(result === 0);
  expect(listing()).toBe(before);
  expect(sizeBytes).toBeGreaterThan(4096 * MiB);
  expect(statSync(out)).toMatchObject({ size: sizeBytes, mode: 0o100600 });
  expect(statSync(out).blocks * 512).toBeLessThan(16 * MiB);
});

test("a failure leaves an earlier disk as it was, and the size that it asks for is enough", async () => {
  const source = saved(tar(file("big", Buffer.alloc(20 * MiB, 1))));
  const out = saved(Buffer.from("earlier"));
  const { message } = await makeDisk(request(source, { sizeBytes: 17 * MiB }), out).catch((error) => error);
  const [, enough] = /does not fit in 17825792 bytes: give a --size of (\d+)M/.exec(message) ?? expect.fail(message);
  const giveUp = new AbortController();
  const aborted = request(source, { signal: giveUp.signal, onBytes: () => giveUp.abort() });
  await expect(makeDisk(aborted, out)).rejects.toThrow("aborted");
  expect([readdirSync(dirname(out)), readFileSync(out, "utf8")]).toEqual([["source"], "earlier"]);
  await build(source, { sizeBytes: enough * MiB });
});

test("the disk is never put over the source, in it, or over what is not a file", async () => {
  const [archive, folder] = [saved(tar(file("a"))), saved({ a: "" })];
  await expect(makeDisk(request(archive), archive)).rejects.toThrow("is part of the source");
  await expect(makeDisk(request(folder), join(folder, "disk"))).rejects.toThrow("is part of the source");
  await expect(makeDisk(request(archive), folder)).rejects.toThrow("is not a file");
  await expect(makeDisk(request(archive), join(folder, "no/disk"))).rejects.toThrow("/no does not exist");
  await expect(makeDisk(request("debian:12"), join(folder, "disk"))).rejects.toThrow("docker save");
  await expect(makeDisk(request(`${archive}-not`), join(folder, "disk"))).rejects.toThrow("it does not exist");
});

test.for(["SIGINT", "SIGKILL"])("after %s nothing is left", async (signal) => {
  const folder = folderForTest();
  const cli = startCli(["image", "-", "--out", join(folder, "disk")]);
  cli.process.stdin.write("the start of an archive");
  await expect.poll(() => readdirSync(folder, { recursive: true })).toHaveLength(2);
  cli.process.kill(signal);
  expect(await cli.result).toMatchObject({ code: null, stderr: expect.stringContaining("reading stdin") });
  await expect.poll(() => readdirSync(folder)).toEqual([]);
});

test("a cached disk serves until the source or the bundle changes", async () => {
  const source = saved({ "etc/deep/file": "one" });
  const path = join(source, "etc/deep/file");
  // Find the tools before the cache is switched to the test's own folder, so that they are not fetched again.
  const tools = await provideE2fsprogs(jobForTest());
  const bin = folderForTest();
  const wrap = (name, command) => {
    const words = command.slice(0, command.findIndex((word) => word.endsWith(name)) + 1);
    writeFileSync(join(bin, name), `#!/bin/sh\nexec '${words.join("' '")}' "$@"\n`, { mode: 0o755 });
  };
  wrap("mke2fs", tools.mke2fs);
  wrap("debugfs", tools.debugfs);
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`).stubEnv("GUESTWIRE_CACHE_DIR", folderForTest());
  onTestFinished(() => void vi.unstubAllEnvs());

  utimesSync(path, 1, 1);
  const first = await cachedDisk(request(source));
  const steps = [];
  expect(await cachedDisk(request(source, { progress: (step) => steps.push(step) }))).toBe(first);
  expect(steps).toEqual([expect.stringContaining("warning: the source has no manifest")]);
  writeFileSync(path, "two");
  utimesSync(path, 1, 1);
  const second = await cachedDisk(request(source));
  const bundle = { ...SMALL_BUNDLE, tree: { ...SMALL_BUNDLE.tree, "bin/guestwire-init": text("next", 0o755) } };
  expect(new Set([first, second, await cachedDisk(request(source, { bundle }))]).size).toBe(3);
  expect(readdirSync(process.env.GUESTWIRE_CACHE_DIR)).toHaveLength(3);
});
