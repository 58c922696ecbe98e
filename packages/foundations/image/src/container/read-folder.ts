// Lists a folder of the host as inodes. It follows no link, and changes nothing.
import { createHash } from "node:crypto";
import type { BigIntStats } from "node:fs";
import { lstat, readdir, readlink } from "node:fs/promises";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { type FileCall, fileCall, makeCalls } from "@guestwire/linux";
import { type Folder, type Inode, type Metadata, newFolder, put, type RawName, shown, toRaw } from "./inodes.ts";
import type { Job } from "./job.ts";

/**
 * A file system that is mounted on one of these, as after a chroot, belongs to the host and is left out of the image.
 */
const KERNEL_MOUNTS = ["dev", "proc", "run", "sys"];
const AT_ONCE = 64;
/** The most that Linux allows for a value, and for a list of names. */
const ATTRIBUTE_BYTES = 64 << 10;

interface Found {
  /** The path's components, relative to the source folder. */
  names: RawName[];
  /** The full path on the host. */
  path: RawName;
  stats: BigIntStats;
}

export async function readFolder(folder: string, job: Job): Promise<Folder> {
  const root = newFolder();
  const linked = new Map<string, Inode>();
  const buffer = Buffer.alloc(ATTRIBUTE_BYTES);
  for await (const found of list(folder)) {
    job.signal?.throwIfAborted();
    const { names, path, stats } = found;
    // Sockets are skipped, because a socket file is useless without its server.
    if (stats.isSocket()) continue;
    const identity = `${stats.dev}:${stats.ino}`;
    const inode = linked.get(identity) ?? (await toInode(found, await readAttributes(path, buffer)));
    if (stats.nlink > 1 && inode.kind !== "folder") linked.set(identity, inode);
    job.charge(path);
    job.chargeDetails(inode);
    put(root, names, inode);
  }
  return root;
}

/**
 * A hash that changes whenever anything in the source does. No program can write, chmod or chown and keep the ctime.
 */
export async function fingerprintSource(source: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const { path, stats } of list(source)) {
    hash.update(`${path}\0${stats.ino} ${stats.mode} ${stats.size} ${stats.mtimeNs} ${stats.ctimeNs}\0`);
  }
  return hash.digest("hex");
}

async function* list(top: string): AsyncGenerator<Found> {
  const look = async (names: RawName[], path: RawName): Promise<Found> => ({
    names,
    path,
    stats: await lstat(bytesOf(path), { bigint: true }),
  });
  const root = await look([], toRaw(top));
  const pending = [root];
  for (let found = pending.pop(); found; found = pending.pop()) {
    yield found;
    const { names, path, stats } = found;
    if (!stats.isDirectory()) continue;
    if (KERNEL_MOUNTS.includes(names.join("/")) && stats.dev !== root.stats.dev) continue;
    const children = (await readdir(bytesOf(path), "latin1")).sort().reverse();
    for (let at = 0; at < children.length; at += AT_ONCE) {
      const some = children.slice(at, at + AT_ONCE);
      pending.push(...(await Promise.all(some.map((name) => look([...names, name], `${path}/${name}`)))));
    }
  }
}

async function toInode({ path, stats }: Found, attributes: Metadata["attributes"]): Promise<Inode> {
  const metadata: Metadata = {
    mode: Number(stats.mode) & 0o7777,
    uid: Number(stats.uid),
    gid: Number(stats.gid),
    modifiedS: Number(stats.mtimeMs) / 1000,
    attributes,
  };
  const file = bytesOf(path);
  if (stats.isDirectory()) return { ...metadata, kind: "folder", children: new Map() };
  if (stats.isFile()) return { ...metadata, kind: "file", content: { file, offset: 0, size: Number(stats.size) } };
  if (stats.isSymbolicLink()) return { ...metadata, kind: "symlink", target: await readlink(file, "latin1") };
  const kind = stats.isFIFO() ? "fifo" : stats.isBlockDevice() ? "block" : "character";
  // Linux keeps the major number between the two parts of the minor one.
  const device = Number(stats.rdev);
  return { ...metadata, kind, major: (device >>> 8) & 0xfff, minor: (device & 0xff) | ((device >>> 12) & 0xfff00) };
}

async function readAttributes(path: RawName, buffer: Buffer): Promise<Metadata["attributes"]> {
  const ask = async (call: FileCall): Promise<string> => {
    const [length = 0] = await makeCalls([call], undefined, "stop");
    if (length >= 0 || length === -constants.errno.EOPNOTSUPP) return buffer.toString("latin1", 0, Math.max(length, 0));
    throw new Error(`the extended attributes of ${shown(path)} cannot be read (${getSystemErrorName(length)})`);
  };
  const attributes = new Map<RawName, string>();
  for (const name of (await ask(fileCall.listAttributes(path, buffer))).split("\0")) {
    // An SELinux label comes from the host's policy, and means nothing in the guest.
    if (name !== "" && name !== "security.selinux") {
      attributes.set(name, await ask(fileCall.getAttribute(path, name, buffer)));
    }
  }
  return attributes.size > 0 ? attributes : undefined;
}

function bytesOf(path: RawName): Buffer {
  return Buffer.from(path, "latin1");
}
