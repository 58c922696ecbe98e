// Finds an mke2fs that can fill a disk from a tar stream. That needs version 1.47.1 or later, and libarchive.

import { writeFile } from "node:fs/promises";
import { unpackPackages } from "../debian-archive.ts";
import { type Command, findProgram } from "../host-command.ts";
import { unpackedCommand } from "../provide.ts";
import { newFolder } from "./inodes.ts";
import type { Job } from "./job.ts";
import { runTool } from "./tool.ts";
import { writeTar } from "./write-tar.ts";

const SUITE = "trixie";
export const BLOCK_BYTES = 4096;
export const INODE_BYTES = 256;

/** Replaces the host's /etc/mke2fs.conf, so that every host makes a disk that Linux 5.10 can mount. */
const CONFIGURATION = `[defaults]
base_features = sparse_super,large_file,filetype,resize_inode,dir_index,ext_attr
default_mntopts = acl,user_xattr
enable_periodic_fsck = 0
blocksize = ${BLOCK_BYTES}
inode_size = ${INODE_BYTES}
[fs_types]
ext4 = {
features = has_journal,extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize
}
`;

export interface E2fsprogs {
  /** The caller appends the name of a new file and its size, and writes a tar archive to stdin. */
  mke2fs: Command;
  debugfs: Command;
  env: Record<string, string>;
}

export async function provideE2fsprogs(job: Job): Promise<E2fsprogs> {
  const env = { MKE2FS_CONFIG: job.scratchFile(), DEBUGFS_PAGER: "__none__" };
  await writeFile(env.MKE2FS_CONFIG, CONFIGURATION);
  // A new file reads as zeros. Saying so keeps both mke2fs and the guest from writing zeros, so the file stays sparse.
  const flags = ["-q", "-t", "ext4", "-T", "default", "-m", "0", "-E", "assume_storage_prezeroed=1", "-d", "-"];
  const [mke2fs, debugfs] = [findProgram("mke2fs"), findProgram("debugfs")];
  if (mke2fs && debugfs) {
    const trial = runTool([mke2fs, ...flags, job.scratchFile(), "1m"], { input: writeTar([[".", newFolder()]]), env });
    const works = await trial.then(
      () => true,
      () => false,
    );
    if (works) return { mke2fs: [mke2fs, ...flags], debugfs: [debugfs], env };
  }
  const unpacked = await unpackE2fsprogs(job);
  return { mke2fs: [...unpacked("mke2fs"), ...flags], debugfs: unpacked("debugfs"), env };
}

/** Unpacks e2fsprogs into the cache. libarchive is named too, because the package only suggests it. */
async function unpackE2fsprogs({ progress }: Job): Promise<(program: string) => Command> {
  const options = { suite: SUITE, dependencies: true, progress };
  const root = await unpackPackages(["e2fsprogs", "libarchive13t64"], options).catch((cause: Error) => {
    const advice = "a disk needs e2fsprogs 1.47.1 or later, and libarchive: install them";
    throw new Error(`${advice}\nThey could not be unpacked into the cache: ${cause.message}`, { cause });
  });
  return (program) => unpackedCommand(root, program);
}
