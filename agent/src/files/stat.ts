// Stat.
import { constants } from "node:fs";
import { AT_FDCWD, FileStatus, FileSystemStatus, fileCall, O_PATH } from "@guestwire/linux";
import type { FileInfo } from "@guestwire/protocol";
import { describe, readLinks } from "./describe.ts";
import type { Place } from "./place.ts";
import { isGenerated } from "./read.ts";
import { untilWritesShow, versionOf } from "./versions.ts";

export async function stat(place: Place, follow: boolean): Promise<{ file: FileInfo; version?: string }> {
  const status = new FileStatus();
  await place.must(fileCall.status(AT_FDCWD, place.path, follow, status));
  const [target] = status.format === constants.S_IFLNK ? await readLinks(place, AT_FDCWD, [place.path]) : [];
  const file = describe(place.name, status, target);
  // Files that the kernel generates as they are read have no version. Only a file without blocks can be one.
  if (status.format !== constants.S_IFREG || (status.allocatedBytes === 0n && (await isMadeUp(place)))) return { file };
  await untilWritesShow(status);
  return { file, version: versionOf(status) };
}

function isMadeUp(place: Place): Promise<boolean> {
  const system = new FileSystemStatus();
  return place.using(fileCall.open(AT_FDCWD, place.path, O_PATH), async (fd) => {
    return (await place.attempt(fileCall.fileSystemStatus(fd, system))) === 0 && isGenerated(system);
  });
}
