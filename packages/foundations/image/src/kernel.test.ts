import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { below, text } from "./file-tree.ts";
import { kernelModules } from "./kernel.ts";
import { writeFolder } from "./write-folder.ts";

const module = (depends) => `\0license=GPL\0depends=${depends}\0`;

test("modules come unpacked, each after all that it needs, and built-in ones are passed over", async () => {
  const root = await mkdtemp(join(tmpdir(), "guestwire-test-"));
  onTestFinished(() => rm(root, { recursive: true }));
  const modules = {
    "net/top.ko": text(module("the-middle,base,built_in")),
    "net/the-middle.ko.gz": { kind: "file", mode: 0o644, content: gzipSync(module("base")) },
    "lib/base.ko": text(module("")),
    "lib/unwanted.ko": text(module("")),
  };
  await writeFolder(below("usr/lib/modules/6.1.0-1-x/kernel", modules), root);

  const { tree, order } = await kernelModules(join(root, "boot/vmlinuz-6.1.0-1-x"), ["top", "absent"]);
  const home = "lib/modules/6.1.0-1-x";
  expect(order).toEqual([`${home}/base.ko`, `${home}/the_middle.ko`, `${home}/top.ko`]);
  expect(`${tree[`${home}/the_middle.ko`].content}`).toBe(module("base"));
  expect(`${tree[`${home}/modules.dep`].content}`).toBe(
    "base.ko:\nthe_middle.ko: base.ko\ntop.ko: the_middle.ko base.ko\n",
  );
  expect((await kernelModules(join(root, "usr", home, "vmlinuz"), ["top"])).order).toEqual(order);
  expect(await kernelModules(join(root, "bzImage"), ["top"])).toEqual({ tree: {}, order: [] });
});
