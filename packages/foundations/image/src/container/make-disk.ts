// Makes a bootable disk from a container image or a root file system, with no root and no container engine.
//
// Nothing is unpacked on the host. The layers are merged as a tree of inodes in memory, which only points into their tar
// archives. The agent is added to that tree, and mke2fs gets the result as one tar stream.
import { readFile, realpath, rename, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import type { Bundle } from "../bundle.ts";
import { cached } from "../cache.ts";
import { below, fingerprint } from "../file-tree.ts";
import type { InitSystem } from "../install.ts";
import { INITTAB_ENTRY, OPENRC_SERVICE, SYSTEMD_UNIT } from "../services.ts";
import { makeTemporaryFolder } from "../temporary-folder.ts";
import { addAgent } from "./add-agent.ts";
import { addDefaults } from "./defaults.ts";
import { provideE2fsprogs } from "./e2fsprogs.ts";
import { writeExt4 } from "./ext4.ts";
import { during, Job, type JobOptions } from "./job.ts";
import { fingerprintSource } from "./read-folder.ts";
import { readSource, STDIN } from "./source.ts";

const NOT_PULLED =
  "it does not exist, and nothing is pulled from a registry: write the image to a file with docker save";

/** Increase this when a change to this code makes a different disk from the same source and bundle. */
const CACHE_FORMAT = 1;

export interface DiskRequest extends JobOptions {
  /** A folder, an archive, a pipe, or "-" for stdin. It is never changed. */
  source: string;
  /** Selects an image, if the source holds several. */
  name?: string;
  /** The bundle also decides the disk's architecture. */
  bundle: Bundle;
  init?: InitSystem;
  /** The disk's size. Default: the size of the files plus 4 GiB. */
  sizeBytes?: number;
}

export interface Disk {
  init: InitSystem;
  sizeBytes: number;
  warnings: string[];
}

/** Makes the disk at `out`, which appears complete or not at all. */
export function makeDisk(request: DiskRequest, out: string): Promise<Disk> {
  const { source, name, bundle, init, sizeBytes } = request;
  return during(`cannot make a disk from ${source === STDIN ? "stdin" : source}`, async () => {
    const destination = await checkPaths(source, out);
    // The scratch folder is beside the result, so that a rename can finish the job. Also, /tmp is often too small.
    const scratch = makeTemporaryFolder(join(dirname(destination), ".guestwire-image-"));
    try {
      const job = new Job(scratch.path, request);
      const { root, settings } = await readSource(source, bundle.arch, name, job);
      const chosenInit = await addAgent(root, bundle, init);
      if (settings) await addDefaults(root, settings, job);
      const temporary = job.scratchFile();
      const size = await writeExt4(root, temporary, sizeBytes, await provideE2fsprogs(job), job);
      request.signal?.throwIfAborted();
      await rename(temporary, destination);
      return { init: chosenInit, sizeBytes: size, warnings: job.warnings };
    } finally {
      await scratch.remove();
    }
  });
}

/**
 * Returns the disk's real path. Throws if the source is missing, or if `out` is not a file or lies inside the source.
 */
async function checkPaths(source: string, out: string): Promise<string> {
  if (source !== STDIN && !(await stat(source).catch(unlessMissing)))
    throw new Error(/^[\w.-][\w./-]*[:@]/.test(source) ? NOT_PULLED : "it does not exist");
  const present = await stat(out).catch(unlessMissing);
  if (present ? !present.isFile() : out.endsWith("/")) throw new Error(`${out} is not a file: name the disk's file`);
  const folder = await realpath(dirname(resolve(out))).catch(unlessMissing);
  if (!folder) throw new Error(`the folder ${dirname(out)} does not exist`);
  const destination = present ? await realpath(out) : join(folder, basename(out));
  // A pipe has no real path.
  const origin = source === STDIN ? undefined : await realpath(source).catch(unlessMissing);
  if (origin && `${destination}/`.startsWith(join(origin, "/"))) {
    throw new Error(`${out} is part of the source, which is never changed: put the disk elsewhere`);
  }
  return destination;
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}

/** The path of a disk in the cache, which is made again when the source or the bundle has changed. */
export async function cachedDisk(request: Omit<DiskRequest, "init" | "sizeBytes">): Promise<string> {
  const { source, name, bundle, progress } = request;
  const key = [
    CACHE_FORMAT,
    name,
    await during(`cannot read ${source}`, async () => fingerprintSource(await realpath(source))),
    await fingerprint({ ...below("bundle", bundle.tree), ...below("fixed", bundle.fixedFiles) }),
    [SYSTEMD_UNIT, OPENRC_SERVICE, INITTAB_ENTRY],
  ];
  const folder = await cached({
    kind: `image-${bundle.arch}`,
    key,
    progress,
    async build(temporary) {
      const { warnings } = await makeDisk(request, join(temporary, "disk.ext4"));
      await writeFile(join(temporary, "warnings.json"), JSON.stringify(warnings));
    },
  });
  for (const warning of JSON.parse(await readFile(join(folder, "warnings.json"), "utf8")))
    progress(`warning: ${warning}`);
  return join(folder, "disk.ext4");
}
