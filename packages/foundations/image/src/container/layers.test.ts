import { writeFileSync } from "node:fs";
import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { dir, dockerFiles, file, hardLink, symlink, tar } from "../../test/archives.ts";
import { read, saved } from "../../test/sources.ts";
import { readTar } from "./read-tar.ts";

const merged = (...layers) => read(dockerFiles({ layers: layers.map((members) => tar(...members)) }));

test("a whiteout deletes a file or a whole folder of the layers below, and is not kept", async () => {
  const lower = [file("a", "1"), file("d/deep/b", "2"), file("kept", "3")];
  expect(await merged(lower, [file(".wh.a"), file(".wh.d"), file("none/.wh.x")])).toEqual({ kept: "3" });
});

test("a whiteout spares its own layer, wherever it stands", async () => {
  const lower = [file("d/old"), file("d/sub/old"), file("other")];
  const upper = [file("d/new", "1"), file("d/sub/new", "2")];
  const wanted = { d: "folder", "d/new": "1", "d/sub": "folder", "d/sub/new": "2", other: "" };
  for (const whiteout of [file("d/.wh..wh..opq"), file(".wh.d")]) {
    expect(await merged(lower, [whiteout, ...upper])).toEqual(wanted);
    expect(await merged(lower, [...upper, whiteout])).toEqual(wanted);
  }
});

test("a repeated whiteout changes nothing more", async () => {
  const opaque = file("d/.wh..wh..opq");
  const upper = [file("d/sub/a", "1"), opaque, file("d/sub/b", "2"), opaque, file(".wh.d")];
  const wanted = { d: "folder", "d/sub": "folder", "d/sub/a": "1", "d/sub/b": "2" };
  expect(await merged([file("d/old"), file("d/sub/old")], upper)).toEqual(wanted);
});

test("a layer that is listed twice is applied twice", async () => {
  const layer = [file("a", "1")];
  expect(await merged(layer, [file("a", "2")], layer)).toEqual({ a: "1" });
});

test("a file, a folder and a link each replace the others", async () => {
  const lower = [file("f"), file("implied"), file("d/x"), file("real/x"), symlink("l", "real")];
  const upper = [dir("f"), file("implied/y"), file("d", "now a file"), dir("l"), file("l/.wh..wh..opq")];
  expect(await merged(lower, upper)).toEqual({
    f: "folder",
    implied: "folder",
    "implied/y": "",
    d: "now a file",
    l: "folder",
    real: "folder",
    "real/x": "",
  });
});

test("entries and whiteouts below a linked folder land where it leads", async () => {
  const lower = [file("usr/bin/old"), symlink("bin", "usr/bin")];
  expect(await merged(lower, [file("bin/new", "1"), file("bin/.wh.old"), hardLink("same", "bin/new")])).toEqual({
    usr: "folder",
    "usr/bin": "folder",
    "usr/bin/new": "1",
    bin: "-> usr/bin",
    same: "1",
  });
});

test("a hard link keeps its bytes when its first name is replaced or deleted", async () => {
  const layers = [
    [file("a", "1"), file("b", "2")],
    [hardLink("x", "a"), hardLink("y", "/b")],
  ];
  expect(await merged(...layers, [file("a", "new"), file(".wh.b")])).toEqual({ a: "new", x: "1", y: "2" });
});

test("absolute paths and links stay in the image", async () => {
  const members = [symlink("up", "../../.."), symlink("abs", "/etc"), file("up/a"), file("abs/b"), file("/c")];
  expect(Object.keys(await merged(members)).sort()).toEqual(["a", "abs", "c", "etc", "etc/b", "up"]);
});

test("a bare file system has no whiteouts", async () => {
  expect(await read(tar(file("a"), file(".wh.a")))).toEqual({ a: "", ".wh.a": "" });
});

test.for([
  [[file("a/../../x")], '"a/../../x" leads out of the image'],
  [[hardLink("x", "../../etc/passwd")], "leads out of the image"],
  [[hardLink("x", "/etc/passwd")], 'is a hard link to "/etc/passwd", which is not in the image'],
  [[dir("d"), hardLink("d/x", "d")], "which is a folder"],
  [[symlink("l", "l"), file("l/x")], "loop of symbolic links"],
  [[symlink(".", "/")], "the root is a symlink"],
  [[symlink("l", "")], "is a link of 0 bytes"],
  [[file("x".repeat(256))], "has over 255 bytes"],
  [[file("x/".repeat(2049).slice(0, -1))], "has over 4095 bytes"],
  [[file("a\0b")], "NUL byte"],
  [[file("x", "", { uid: 2 ** 32 })], "an owner that Linux cannot have"],
  [[file("x", "", { type: "3", major: 4096 })], "a device that Linux cannot have"],
  [[file("x", "", { type: "S" })], "without tar's --sparse"],
  [[file("x", "", { type: "Z" })], 'unknown type "Z"'],
  [[file("x", "", { pax: { size: "-512" } })], "is not valid"],
  [[file("x", "", { pax: { comment: "x".repeat(1 << 20) } })], "has over 1 MiB"],
])("a bad layer is refused: %#", async ([members, message]) => {
  await expect(merged(members)).rejects.toThrow(message);
});

test("an archive with any byte changed is listed, or is refused with a reason", async () => {
  const whole = tar(dir("d"), file("d/f", "text", { pax: { uid: "7", mtime: "1.5" } }), symlink("l", "d"));
  const path = saved(whole);
  await check(
    fc.asyncProperty(fc.nat(whole.length - 1), fc.nat(255), async (at, byte) => {
      writeFileSync(path, Buffer.from(whole).fill(byte, at, at + 1));
      try {
        for await (const entry of readTar({ file: path, offset: 0, size: whole.length }, "required")) {
          expect(entry.path).not.toContain("\0");
        }
      } catch (error) {
        expect(error.message).toMatch(/^it is (damaged|cut short|not a tar)|^".*" (has|is) /);
      }
    }),
    200,
  );
});
