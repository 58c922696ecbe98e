// Implements Stat.
import { constants } from "node:fs";
import { AT_FDCWD, FileStatus, FileSystemStatus, fileCall, O_PATH } from "@guestwire/linux";
import type { FileInfo } from "@guestwire/protocol";
import { describe, readLinks } from "./describe.ts";
import type { PathAccess } from "./path-access.ts";
import { isGenerated } from "./read.ts";
import { untilWritesShow, versionOf } from "./versions.ts";

export async function stat(access: PathAccess, follow: boolean): Promise<{ file: FileInfo; version?: string }> {
  const status = new FileStatus();
  await access.must(fileCall.status(AT_FDCWD, access.path, follow, status));
  const [target] = status.format === constants.S_IFLNK ? await readLinks(access, AT_FDCWD, [access.path]) : [];
  const file = describe(access.name, status, target);
  // Files that the kernel generates as they are read have no version. Only a file without blocks can be one.
  if (status.format !== constants.S_IFREG || (status.allocatedBytes === 0n && (await isOnGeneratedFileSystem(access))))
    return { file };
  await untilWritesShow(status);
  return { file, version: versionOf(status) };
}

function isOnGeneratedFileSystem(access: PathAccess): Promise<boolean> {
  const system = new FileSystemStatus();
  return access.withOpen(fileCall.open(AT_FDCWD, access.path, O_PATH), async (fd) => {
    return (await access.attempt(fileCall.fileSystemStatus(fd, system))) === 0 && isGenerated(system);
  });
}
