// Reads any kind of source into one tree of inodes.
import { createReadStream, createWriteStream } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { ARCHITECTURES, type Architecture } from "../architecture.ts";
import { chooseImage } from "./choose-image.ts";
import { chunksOf, firstBytes } from "./content.ts";
import { decompress } from "./decompress.ts";
import { type Extent, type Folder, find, newFolder, shown } from "./inodes.ts";
import { during, type Job } from "./job.ts";
import { applyArchive } from "./layers.ts";
import { type Blob, checkDigest, holdsImages, listImages, type RunSettings } from "./manifests.ts";
import { readFolder } from "./read-folder.ts";
import { readTar } from "./read-tar.ts";

export const STDIN = "-";
const ELF_MACHINE_AT = 18;

export interface Source {
  root: Folder;
  /** Absent for a bare file system: a folder, or what `docker export` writes. */
  settings?: RunSettings;
}

export async function readSource(
  source: string,
  arch: Architecture,
  name: string | undefined,
  job: Job,
): Promise<Source> {
  job.progress(`reading ${source === STDIN ? "stdin" : source}`);
  const top = await readTop(source, job);
  // Images may also be one level down, since `tar -cf image.tar layout` puts everything in one folder.
  const [only] = top.children.size === 1 ? top.children.values() : [];
  const store = [top, only].find((each): each is Folder => each?.kind === "folder" && holdsImages(each));
  if (!store) {
    if (name !== undefined) throw new Error("it is a file system, and has no named images: leave --image-name out");
    await checkFileSystem(top, arch, job);
    return { root: top };
  }
  const { layers, settings } = chooseImage(await listImages(store), arch, name).saved;
  // Check that no layer is missing before doing any slow work.
  for (const layer of layers) contentOf(store, layer);
  const root = newFolder();
  // Each layer is unpacked only once, since an image may list the same layer many times.
  const unpacked = new Map<string, Extent>();
  for (const [index, layer] of layers.entries()) {
    const step = `layer ${index + 1} of ${layers.length}`;
    job.progress(`reading ${step}`);
    await during(`${step} (${shown(layer.path)})`, async () => {
      const { digest, unpackedDigest } = layer;
      const tar =
        unpacked.get(unpackedDigest) ?? (await unpackLayer(contentOf(store, layer), digest, unpackedDigest, job));
      unpacked.set(unpackedDigest, tar);
      await applyArchive(root, readTar(tar, "optional"), "layer", job);
    });
  }
  return { root, settings };
}

/**
 * Reads the source folder or the outer archive as inodes. A manifest's paths are resolved in those, so they cannot name
 * any other file of the host.
 */
async function readTop(source: string, job: Job): Promise<Folder> {
  const stats = source === STDIN ? undefined : await stat(source);
  if (stats?.isDirectory()) return readFolder(await realpath(source), job);
  if (stats && !stats.isFile() && !stats.isFIFO()) throw new Error("it is neither a folder nor a file");
  const archive = stats?.isFile()
    ? { file: await realpath(source), offset: 0, size: stats.size }
    : await store(stats ? createReadStream(source) : process.stdin, job);
  if (archive.size === 0) throw new Error("it is empty");
  const top = newFolder();
  await applyArchive(top, readTar(await decompress(archive, job), "required"), "plain", job);
  // A disk image begins with zeros, so it would be read as a tar archive with no entries.
  if (top.children.size === 0) throw new Error("it is not a tar archive, or has no entries. Boot a disk with --rootfs");
  return top;
}

/** Saves a pipe to a scratch file. It cannot be read in one pass, because the manifest may come after the layers. */
async function store(pipe: NodeJS.ReadableStream, job: Job): Promise<Extent> {
  const file = job.scratchFile();
  const output = createWriteStream(file);
  await pipeline(pipe, output, { signal: job.signal });
  return { file, offset: 0, size: output.bytesWritten };
}

function contentOf(store: Folder, { path }: Blob): Extent {
  const inode = find(store, path);
  if (inode?.kind !== "file" || Buffer.isBuffer(inode.content)) throw new Error(`the layer ${shown(path)} is missing`);
  return inode.content;
}

async function unpackLayer(
  blob: Extent,
  digest: string | undefined,
  unpackedDigest: string,
  job: Job,
): Promise<Extent> {
  const check = (content: Extent, wanted: string, what: string): Promise<void> =>
    checkDigest(job.metered(chunksOf(content), content.size), wanted, what);
  if (digest) await check(blob, digest, "it");
  const tar = await decompress(blob, job);
  if (tar !== blob || digest !== unpackedDigest) await check(tar, unpackedDigest, "its content");
  return tar;
}

/** Checks a bare file system's architecture. It has no manifest to give that, but the ELF header of its shell does. */
async function checkFileSystem(root: Folder, arch: Architecture, job: Job): Promise<void> {
  const shell = find(root, "bin/sh");
  if (shell?.kind !== "file") {
    const mistake = likelyMistake(root);
    if (mistake) throw new Error(mistake);
    job.warnings.push("the source has no manifest and no /bin/sh: it was taken for a root file system all the same");
    return;
  }
  const start = await firstBytes(shell.content, ELF_MACHINE_AT + 2);
  if (start.length < ELF_MACHINE_AT + 2 || start.toString("latin1", 0, 4) !== "\x7fELF") return;
  const machine = start.readUInt16LE(ELF_MACHINE_AT);
  const [actual = arch] = Object.entries(ARCHITECTURES).find(([, each]) => each.elfMachine === machine) ?? [];
  if (actual !== arch) throw new Error(`its /bin/sh is for ${actual}, and not ${arch}: give --arch ${actual}`);
}

/**
 * Explains what the user probably meant by a source with no shell. Returns undefined if it could still be a root file
 * system, such as one that holds only a static program.
 */
function likelyMistake(root: Folder): string | undefined {
  const names = [...root.children.keys()];
  if (names.some((name) => ["bin", "etc", "usr"].includes(name))) return undefined;
  const recipe = names.find((name) => name === "Dockerfile" || name === "Containerfile");
  if (recipe) return `it holds a ${recipe}, and is not an image: build it, and give what docker save writes`;
  const [only = ""] = names.length === 1 ? names : [];
  if (/\.(tar(\.\w+)?|tgz)$/.test(only)) return `it holds only the archive ${shown(only)}: give that one`;
  if (!only || !["bin", "etc", "usr"].every((name) => find(root, `${only}/${name}`))) return undefined;
  return `its file system lies inside ${shown(only)}: give that folder, or archive it with tar -C FOLDER .`;
}
