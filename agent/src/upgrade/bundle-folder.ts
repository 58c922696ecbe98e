// Operations on a bundle's files in the guest: listing and hashing them, and exchanging one bundle for another.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { chmod, mkdir, open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { AT_FDCWD, type FileCall, fileCall, makeCalls, SystemError } from "@guestwire/linux";
import { BUNDLE_FOLDERS, type ListedFile, MANIFEST, type Manifest } from "@guestwire/protocol/bundle";
import { toByteString } from "../files/byte-strings.ts";

/** Lists the paths of a bundle's files, with the manifest last. Missing folders are skipped. */
export function bundleFiles(folder: string): string[] {
  const below = (path: string): string[] => {
    const status = statSync(join(folder, path), { throwIfNoEntry: false });
    if (status?.isDirectory()) return readdirSync(join(folder, path)).flatMap((name) => below(`${path}/${name}`));
    return status?.isFile() ? [path] : [];
  };
  return [...BUNDLE_FOLDERS, MANIFEST].flatMap(below);
}

export function readManifest(folder: string): Manifest {
  return JSON.parse(readFileSync(join(folder, MANIFEST), "utf8"));
}

/**
 * Identifies one copy of a bundle, wherever it is moved, by the inode of its manifest. Copies share other files through
 * hard links, but never the manifest.
 */
export function identityOf(folder: string): string | undefined {
  const status = statSync(join(folder, MANIFEST), { bigint: true, throwIfNoEntry: false });
  return status && `${status.dev}:${status.ino}`;
}

/**
 * `hashes` caches results by inode, size and time, so that a large file such as Node is not read again through a new
 * hard link.
 */
export async function describeFile(path: string, hashes = new Map<string, string>()): Promise<ListedFile> {
  const file = await open(path, "r");
  try {
    const { dev, ino, size, mode, mtimeNs } = await file.stat({ bigint: true });
    const key = `${dev} ${ino} ${size} ${mtimeNs}`;
    let sha256 = hashes.get(key);
    if (!sha256) {
      const hash = createHash("sha256");
      for await (const bytes of file.createReadStream({ highWaterMark: 1 << 20, autoClose: false })) hash.update(bytes);
      sha256 = hash.digest("hex");
      hashes.set(key, sha256);
    }
    return { size: Number(size), sha256, executable: (mode & 0o100n) !== 0n };
  } finally {
    await file.close();
  }
}

/** Creates the parent folders of a bundle's file, readable whatever the umask is, and returns the file's full path. */
export async function prepareFile(folder: string, path: string): Promise<string> {
  await mkdir(dirname(join(folder, path)), { recursive: true });
  for (const parent of foldersAbove(path)) await chmod(join(folder, parent), 0o755);
  return join(folder, path);
}

/**
 * Swaps the bundles at `incoming` and `home`. The incoming one is synced to disk before the atomic exchange, so after a
 * power cut `home` holds one complete bundle or the other.
 */
export async function exchangeBundles(incoming: string, home: string): Promise<void> {
  mkdirSync(home, { recursive: true });
  await chmod(incoming, statSync(home).mode & 0o7777);
  await syncBundle(incoming);
  try {
    await makeAllOrNone([exchange(incoming, home)]);
    moveUserFiles(incoming, home);
  } catch (error) {
    if ((error as SystemError).code !== "EXDEV") throw error;
    await exchangeFiles(incoming, home);
    await syncBundle(home);
  }
  await sync(dirname(home));
}

/** Moves everything that is not part of a bundle, such as a token that the user keeps in its folder. */
export function moveUserFiles(from: string, to: string): void {
  for (const name of existsSync(from) ? readdirSync(from) : []) {
    if (name !== MANIFEST && !BUNDLE_FOLDERS.includes(name) && !existsSync(join(to, name)))
      renameSync(join(from, name), join(to, name));
  }
}

/** The fallback for overlayfs, which cannot rename a folder of its lower layer. It exchanges the files one by one. */
async function exchangeFiles(incoming: string, home: string): Promise<void> {
  const [arriving, leaving] = [bundleFiles(incoming), bundleFiles(home)];
  const move = (from: string, to: string): FileCall => fileCall.rename(AT_FDCWD, toByteString(from), toByteString(to));
  const steps: Step[] = [];
  for (const path of new Set([...leaving.filter((each) => !arriving.includes(each)), ...arriving])) {
    const [there, here] = [await prepareFile(incoming, path), await prepareFile(home, path)];
    // A rename would first copy the file up from the lower layer, which takes time and can fail. This chmod forces that
    // copy in advance.
    if (leaving.includes(path)) await chmod(here, statSync(here).mode & 0o7777);
    if (!leaving.includes(path)) steps.push({ call: move(there, here), undo: move(here, there) });
    else if (!arriving.includes(path)) steps.push({ call: move(here, there), undo: move(there, here) });
    // Identical files are skipped, because two links to one file cannot be exchanged. They are compared by content,
    // since overlayfs gives them different inodes.
    else if (path === MANIFEST || !isDeepStrictEqual(await describeFile(here), await describeFile(there)))
      steps.push(exchange(there, here));
  }
  await makeAllOrNone(steps);
}

interface Step {
  call: FileCall;
  undo: FileCall;
}

function exchange(one: string, other: string): Step {
  const call = fileCall.exchange(toByteString(one), toByteString(other));
  return { call, undo: call };
}

async function makeAllOrNone(steps: Step[]): Promise<void> {
  const results = await makeCalls(
    steps.map(({ call }) => call),
    undefined,
    "stop",
  );
  const failed = results.findIndex((result) => result < 0);
  if (failed < 0) return;
  const undoing = steps.slice(0, failed).map(({ undo }) => undo);
  if (undoing.length > 0) await makeCalls(undoing, undefined, "go on");
  throw new SystemError(results[failed] as number, "rename");
}

async function syncBundle(folder: string): Promise<void> {
  const files = bundleFiles(folder);
  for (const path of new Set([...files, ...files.flatMap(foldersAbove)])) await sync(join(folder, path));
}

async function sync(path: string): Promise<void> {
  const file = await open(path, "r");
  await file.sync().finally(() => file.close());
}

/** For "a/b/c", these are "a/b", "a" and ".". */
function foldersAbove(path: string): string[] {
  return path === "." ? [] : [dirname(path), ...foldersAbove(dirname(path))];
}
