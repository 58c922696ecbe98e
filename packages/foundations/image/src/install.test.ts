import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, readlink, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { copy, folder, link, text } from "./file-tree.ts";
import { installBundle } from "./install.ts";
import { writeFolder } from "./write-folder.ts";

const bundle = { tree: { "guestwire-bundle.json": text("{}"), "bin/guestwire-init": text("", 0o755) }, fixedFiles: {} };
const BUSYBOX = {
  "bin/busybox": text(""),
  "sbin/init": link("/bin/busybox"),
  "etc/inittab": text("::sysinit:/etc/rc"),
};

let scratch: string;
let root: string;
beforeEach(async () => {
  scratch = await mkdtemp(join(tmpdir(), "guestwire-test-"));
  root = join(scratch, "root");
  await mkdir(root);
});
afterEach(() => rm(scratch, { recursive: true }));

/** Installs the bundle twice, as an upgrade would, and checks that both installs give the same result. */
async function install(image, init?) {
  await writeFolder(image, root);
  const first = await installBundle(bundle, root, init);
  expect(await installBundle(bundle, root, init)).toEqual(first);
  return first;
}
const read = (path) => readFile(join(root, path), "utf8");

test("an image with no init gets ours, and the mount points", async () => {
  expect(await install({})).toEqual({ init: "guestwire" });
  expect(await readlink(join(root, "sbin/init"))).toBe("/opt/guestwire/bin/guestwire-init");
  expect((await readdir(root)).sort()).toEqual(["dev", "opt", "proc", "run", "sbin", "sys", "tmp", "workspace"]);
  expect((await stat(join(root, "tmp"))).mode & 0o7777).toBe(0o1777);
});

test("systemd is found through a merged /usr, and the unit is enabled", async () => {
  const image = {
    sbin: link("usr/sbin"),
    "usr/sbin/init": link("../lib/systemd/systemd"),
    "usr/lib/systemd/systemd": text(""),
  };
  expect(await install(image)).toEqual({ init: "systemd" });
  expect(await read("etc/systemd/system/multi-user.target.wants/guestwire-agent.service")).toContain("Delegate=yes");
});

test("OpenRC wins over the busybox init that starts it", async () => {
  expect(await install({ ...BUSYBOX, "sbin/openrc-run": text("") })).toEqual({ init: "openrc" });
  expect(await readlink(join(root, "etc/runlevels/default/guestwire-agent"))).toBe("/etc/init.d/guestwire-agent");
  expect(await read("etc/inittab")).toBe("::sysinit:/etc/rc");
});

test("busybox's table gains one line, also when it lacks a last newline", async () => {
  expect(await install(BUSYBOX)).toEqual({ init: "busybox" });
  expect(await read("etc/inittab")).toBe("::sysinit:/etc/rc\n::respawn:/opt/guestwire/bin/guestwire-init --service\n");
});

test("another init is never replaced", async () => {
  expect(await install(BUSYBOX, "guestwire")).toEqual({
    init: "guestwire",
    kernelArgument: "init=/opt/guestwire/bin/guestwire-init",
  });
  expect(await readlink(join(root, "sbin/init"))).toBe("/bin/busybox");
});

test("links in the image lead where they would in the guest, never to the host", async () => {
  const outside = join(scratch, "outside");
  await writeFolder({ kept: text("host") }, outside);
  const image = { opt: link(outside), etc: link("../outside"), "outside/systemd/system": folder() };
  await writeFolder({ "outside/systemd/system/guestwire-agent.service": link(join(outside, "kept")) }, root);
  await install(image, "systemd");
  expect(await readdir(outside)).toEqual(["kept"]);
  expect(await readFile(join(outside, "kept"), "utf8")).toBe("host");
  expect(existsSync(join(root, outside, "guestwire/bin/guestwire-init"))).toBe(true);
  expect(await read("outside/systemd/system/guestwire-agent.service")).toContain("Delegate=yes");
});

test("an image's own files, as the source of a bundle, are never lost", async () => {
  await install({ "usr/share/nodejs/part.js": text("kept") });
  const fixedFiles = { "usr/share/nodejs/part.js": copy(join(root, "usr/share/nodejs/part.js")) };
  await installBundle({ ...bundle, fixedFiles }, root);
  expect(await read("usr/share/nodejs/part.js")).toBe("kept");

  const installed = join(root, "opt/guestwire/bin/guestwire-init");
  await expect(installBundle({ ...bundle, tree: { again: copy(installed) } }, root)).rejects.toThrow("be replaced");
  expect(existsSync(installed)).toBe(true);
});

test("a loop of links is an error", async () => {
  await expect(install({ opt: link("/opt") })).rejects.toThrow("loop of symbolic links");
});
