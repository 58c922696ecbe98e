import { execFileSync } from "node:child_process";
import { linkSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import {
  configOf,
  dockerFiles,
  file,
  HOST_PLATFORM,
  hexDigest,
  Layout,
  ociFiles,
  symlink,
  tar,
  tarOf,
} from "../../test/archives.ts";
import { read, saved } from "../../test/sources.ts";
import { provideProgram } from "../provide.ts";

const says = (text, more = {}) => ({ layers: [tar(file("who", text))], ...more });
const IMAGE = { layers: [tar(file("a", "1"), file("b", "1")), tar(file("a", "2"))] };
const MERGED = { a: "2", b: "1" };

test("every way to store an image gives the same files", async () => {
  const oci = ociFiles({ ...IMAGE, compress: (layer) => layer });
  const blob = (bytes) => `blobs/sha256/${hexDigest(bytes)}`;
  const manifest = JSON.stringify([
    { Config: blob(configOf(IMAGE)), RepoTags: ["app:1"], Layers: IMAGE.layers.map(blob) },
  ]);
  const docker25 = { ...oci, "manifest.json": manifest };
  const untagged = { ...docker25, "index.json": '{"manifests":null}' };
  for (const files of [dockerFiles(IMAGE), ociFiles(IMAGE), docker25, untagged]) {
    expect(await read(files)).toEqual(MERGED);
    expect(await read(tarOf(files))).toEqual(MERGED);
  }
  const inFolder = Object.entries(oci).map(([name, content]) => file(`./layout/${name}`, content));
  expect(await read(tar(...inFolder))).toEqual(MERGED);
});

test.for([
  ["gzip", "gzip"],
  ["zstd", "zstd"],
  ["xz", "xz-utils"],
  ["bzip2", "bzip2"],
])("%s is read around an archive and around a layer, and must be whole", async ([name, holder]) => {
  const [program, ...args] = (await provideProgram({ name, package: holder })).command;
  const compress = (input) => execFileSync(program, [...args, "-c", "-1"], { input });
  const archive = compress(tarOf(ociFiles({ ...IMAGE, compress })));
  expect(await read(archive)).toEqual(MERGED);
  await expect(read(archive.subarray(0, -20))).rejects.toThrow(`its ${name} data is cut short or damaged`);
});

test("docker save links a layer that it has written already", async () => {
  const [path] = Object.keys(dockerFiles(IMAGE)).filter((name) => name.endsWith("layer.tar"));
  const { [path]: layer, ...rest } = dockerFiles(IMAGE);
  const members = Object.entries(rest).map(([name, content]) => file(name, content));
  expect(await read(tar(...members, file("first/layer.tar", layer), symlink(path, "../first/layer.tar")))).toEqual(
    MERGED,
  );
});

test("a layer may lack its closing blocks", async () => {
  expect(await read(ociFiles({ layers: [tar(file("a", "1")).subarray(0, -1024 - 511)] }))).toEqual({ a: "1" });
});

test.for(["gnu", "pax", "ustar"])("a folder reads the same as tar's %s archive of it", async (format) => {
  const long = `${"é".repeat(45)}/${"x".repeat(90)}`;
  const folder = saved({ [long]: "long", short: "1" });
  linkSync(join(folder, "short"), join(folder, "twin"));
  symlinkSync("/nowhere", Buffer.from(`${folder}/\xff`, "latin1"));
  const wanted = await read(folder);
  expect(wanted).toMatchObject({ [Buffer.from(long).toString("latin1")]: "long", twin: "1", "\xff": "-> /nowhere" });
  expect(await read(execFileSync("tar", [`--format=${format}`, "-C", folder, "-c", "."]))).toEqual(wanted);
});

test("the architecture chooses in a nested index, past variants, attestations and what was not saved", async () => {
  const layout = new Layout();
  const platforms = ["linux/amd64/v3", "linux/amd64", "linux/arm64/v8", "windows/amd64", "unknown/unknown"];
  const absent = { ...new Layout().image(says("", { platform: "linux/s390x" })) };
  const images = platforms.map((platform) => layout.image(says(platform, { platform })));
  const files = layout.finish(layout.index([absent, ...images], "app"));
  expect(await read(files, { arch: "x64" })).toEqual({ who: "linux/amd64" });
  expect(await read(files, { arch: "arm64", name: "app" })).toEqual({ who: "linux/arm64/v8" });
  delete files[`blobs/${images[2].digest.replace(":", "/")}`];
  await expect(read(files, { arch: "arm64" })).rejects.toThrow("linux/arm64 is listed, but was not saved");
});

test.for([dockerFiles, ociFiles])("one of several images is chosen by its name or its ID: %#", async (store) => {
  const images = [says("a", { name: "docker.io/library/a:latest" }), says("b", { name: "b:2" }), says("c")];
  const source = saved(store(...images));
  const id = hexDigest(configOf(images[2])).slice(0, 12);
  await expect(read(source)).rejects.toThrow(
    new RegExp(`--image-name, of docker.io/library/a:latest .*, b:2 .*, ${id}$`),
  );
  for (const [name, who] of [
    ["a", "a"],
    ["b:2", "b"],
    [id, "c"],
  ])
    expect(await read(source, { name })).toEqual({ who });
  await expect(read(source, { name: "b" })).rejects.toThrow('no image named "b", only docker.io');
});

const whole = tarOf(dockerFiles(IMAGE));
const LAYER = `${hexDigest(IMAGE.layers[0])}/layer.tar`;
const BLOB = `blobs/sha256/${hexDigest(gzipSync(IMAGE.layers[0]))}`;
const CONFIG = `${hexDigest(configOf(IMAGE))}.json`;
const without = (files, name) => Object.fromEntries(Object.entries(files).filter(([each]) => each !== name));
const otherShell = Buffer.from("\x7fELF".padEnd(20, "\0")).fill(process.arch === "x64" ? 183 : 62, 18, 19);

test.for([
  ["an empty file", Buffer.alloc(0), "it is empty"],
  ["text", Buffer.from("FROM debian\n".repeat(99)), "it is not a tar archive"],
  ["compressed text", gzipSync("FROM debian\n"), "it is not a tar archive"],
  ["a disk", Buffer.concat([Buffer.alloc(1024), Buffer.from("superblock")]), "Boot a disk with --rootfs"],
  [
    "an archive cut in a file",
    whole.subarray(0, 4096),
    `cut short: it ends after 4096 bytes, in the middle of "${LAYER}"`,
  ],
  ["an archive cut between files", whole.subarray(0, 2048), "cut short"],
  ["an archive with a wiped header", Buffer.from(whole).fill(0, 2048, 2560), "header at byte 2048 is not valid"],
  ["a changed layer", { ...dockerFiles(IMAGE), [LAYER]: tar() }, /layer 1 of 2 .* is damaged: its digest is/],
  ["a changed blob", { ...ociFiles(IMAGE), [BLOB]: IMAGE.layers[0] }, /layer 1 of 2 .* is damaged: its digest is/],
  ["a changed configuration", { ...dockerFiles(IMAGE), [CONFIG]: "{}" }, `"${CONFIG}" is damaged`],
  ["a missing layer", without(ociFiles(IMAGE), BLOB), `the layer "${BLOB}" is missing`],
  ["a missing configuration", without(dockerFiles(IMAGE), CONFIG), `"${CONFIG}" is missing`],
  ["a missing index", without(ociFiles(IMAGE), "index.json"), "neither a manifest.json nor an index.json"],
  ["a layout with no image", ociFiles(), "it holds no image"],
  ["a manifest that is not JSON", { "manifest.json": "[{" }, '"manifest.json" is not JSON'],
  [
    "a path for a digest",
    new Layout().finish({ digest: "sha256:../../x" }),
    '"manifests.0.digest": it is not a digest',
  ],
  ["another platform", ociFiles(says("", { platform: "linux/s390x" })), `is for linux/s390x, and not ${HOST_PLATFORM}`],
  ["another architecture's folder", { "bin/sh": otherShell }, "give --arch"],
])("%s is refused, with the cause", async ([, source, message]) => {
  await expect(read(source)).rejects.toThrow(message);
});

test("a manifest reaches no file outside its layout, by a path or by a link", async () => {
  const outside = saved(IMAGE.layers[0]);
  for (const path of [outside, `../../../../../..${outside}`]) {
    const files = dockerFiles(IMAGE);
    files["manifest.json"] = files["manifest.json"].replace(LAYER, path);
    await expect(read(files)).rejects.toThrow("is missing");
  }
  const layout = saved(dockerFiles(IMAGE));
  rmSync(join(layout, LAYER));
  symlinkSync(outside, join(layout, LAYER));
  expect(readFileSync(join(layout, LAYER))).toEqual(IMAGE.layers[0]);
  await expect(read(layout)).rejects.toThrow("is missing");
});

test("a large configuration that is listed over and over is refused, and so are endless layers", async () => {
  const layout = new Layout();
  const image = layout.image(says("", { config: { Env: ["x".repeat(1 << 20)] } }));
  await expect(read(layout.finish(...Array(65).fill(image)))).rejects.toThrow("over 64 MiB");
  await expect(read(dockerFiles({ layers: Array(1025).fill(tar()) }))).rejects.toThrow("over 1024 layers");
});

test("indexes that multiply one another are refused", async () => {
  const layout = new Layout();
  let index = layout.index(Array(1000).fill({ digest: `sha256:${hexDigest("")}` }));
  for (let depth = 0; depth < 5; depth++) index = layout.index(Array(100).fill(index));
  await expect(read(layout.finish(index))).rejects.toThrow("over 4096 manifests");
});

test.each([
  [{ Dockerfile: "FROM scratch", "main.c": "" }, "it holds a Dockerfile"],
  [{ "app.tar": "" }, 'it holds only the archive "app.tar"'],
  [{ "root/bin/sh": "", "root/etc/passwd": "", "root/usr/x": "" }, 'its file system lies inside "root"'],
  [{ "manifest.json": "{}", version: "Directory Transport Version: 1.1\n" }, "skopeo's dir: format"],
])("a likely mistake is named: %j", async (files, message) => {
  await expect(read(files)).rejects.toThrow(message);
});
