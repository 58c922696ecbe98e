// Finds an mke2fs that can fill a disk from a tar stream. That takes version 1.47.1, and libarchive beside it.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ARCHITECTURES, parseArchitecture } from "../architecture.ts";
import { unpackPackages } from "../debian-archive.ts";
import { type Command, findProgram } from "../host-command.ts";
import { newFolder } from "./inodes.ts";
import type { Job } from "./job.ts";
import { runTool } from "./tool.ts";
import { writeTar } from "./write-tar.ts";

const SUITE = "trixie";

/** In place of the host's /etc/mke2fs.conf, so that every host makes a disk that Linux 5.10 can mount. */
const CONFIGURATION = `[defaults]
base_features = sparse_super,large_file,filetype,resize_inode,dir_index,ext_attr
default_mntopts = acl,user_xattr
enable_periodic_fsck = 0
blocksize = 4096
inode_size = 256
[fs_types]
ext4 = {
features = has_journal,extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize
}
`;

export interface E2fsprogs {
  /** Takes the name of a new file and a size, and a tar archive on stdin. */
  mke2fs: Command;
  debugfs: Command;
  env: Record<string, string>;
}

export async function provideE2fsprogs(job: Job): Promise<E2fsprogs> {
  const env = { MKE2FS_CONFIG: job.scratchFile(), DEBUGFS_PAGER: "__none__" };
  await writeFile(env.MKE2FS_CONFIG, CONFIGURATION);
  // A new file is all zeros, so neither mke2fs nor the guest need write any, and it stays sparse.
  const flags = ["-q", "-t", "ext4", "-T", "default", "-m", "0", "-E", "assume_storage_prezeroed=1", "-d", "-"];
  const [mke2fs, debugfs] = [findProgram("mke2fs"), findProgram("debugfs")];
  if (mke2fs && debugfs) {
    const trial = runTool([mke2fs, ...flags, job.scratchFile(), "1m"], { input: writeTar(newFolder()), env });
    const works = await trial.then(
      () => true,
      () => false,
    );
    if (works) return { mke2fs: [mke2fs, ...flags], debugfs: [debugfs], env };
  }
  const unpacked = await unpackE2fsprogs(job);
  return { mke2fs: [...unpacked("mke2fs"), ...flags], debugfs: unpacked("debugfs"), env };
}

/** mke2fs only suggests libarchive, so that is asked for by name. The programs run through their own loader. */
async function unpackE2fsprogs({ progress }: Job): Promise<(program: string) => Command> {
  const options = { suite: SUITE, dependencies: true, progress };
  const root = await unpackPackages(["e2fsprogs", "libarchive13t64"], options).catch((cause: Error) => {
    const advice = "a disk needs e2fsprogs 1.47.1 or later, and libarchive: install them";
    throw new Error(`${advice}\nThey could not be unpacked into the cache: ${cause.message}`, { cause });
  });
  const { triplet, loader } = ARCHITECTURES[parseArchitecture()];
  const libraries = join(root, "usr/lib", triplet);
  return (program) => [join(libraries, loader), "--library-path", libraries, join(root, "usr/sbin", program)];
}
