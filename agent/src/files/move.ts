// Implements Move. The kernel cannot rename between file systems. In that case the source is copied under a hidden name
// beside the destination, the copy is renamed into place, and only then is the source removed.
import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, FileStatus, fileCall, O_PATH } from "@guestwire/linux";
import { Fault, messageOf, quote } from "../fault.ts";
import { toText } from "./byte-strings.ts";
import { remove, temporaryName } from "./change.ts";
import { FAILED, type PathAccess, systemFault } from "./path-access.ts";
import type { Moved } from "./progress.ts";
import { copyTree, fingerprintTree } from "./tree-copy.ts";
import { versionOf } from "./versions.ts";

export async function move(access: PathAccess, destination: ByteString, exclusive: boolean): Promise<void> {
  const { path } = access;
  const moved = await access.attemptCommit({ kind: "rename", path, to: destination }, [
    fileCall.rename(AT_FDCWD, path, destination, exclusive),
  ]);
  if (moved === 0) return;
  await access.must(fileCall.status(AT_FDCWD, path, false, new FileStatus()));
  const result = moved === FAILED.EXDEV ? await moveByCopy(access, access.at(destination), exclusive) : moved;
  if (result < 0) throw systemFault(`move ${quote(toText(access.path))} to`, toText(destination), result);
}

/** Resolves with 0, or with minus an errno for a failure that concerns the destination, as rename would. */
async function moveByCopy(source: PathAccess, destination: PathAccess, exclusive: boolean): Promise<number> {
  const openParent = ({ parent }: PathAccess) => fileCall.open(AT_FDCWD, parent.path, O_PATH | constants.O_DIRECTORY);
  return source.withOpen(openParent(source), (from) =>
    destination.withOpen(openParent(destination), async (to) => {
      const [moving, old] = [new FileStatus(), new FileStatus()];
      await source.must(fileCall.status(from, source.name, false, moving), fileCall.mayWrite(from, "."));
      const exists = (await destination.attempt(fileCall.status(to, destination.name, false, old))) === 0;
      // The kernel returns EXDEV before it makes any of the following checks, so they are repeated here.
      if ([source, destination].some(({ name }) => [".", "..", "/"].includes(name))) return FAILED.EBUSY;
      const slash = [source, destination].some(({ path }) => path.endsWith("/"));
      if (slash && moving.format !== constants.S_IFDIR) return FAILED.ENOTDIR;
      if (exists && exclusive) return FAILED.EEXIST;
      // Both paths can be the same file, seen through two mounts. Removing the source would then remove the copy.
      if (exists && old.identity === moving.identity) return 0;

      const hidden = temporaryName();
      const copy = destination.parent.below(hidden);
      const version = moving.format === constants.S_IFDIR ? undefined : versionOf(moving);
      const moved = { path: source.path, to: destination.path, identity: moving.identity, version };
      destination.progress?.note({ hidden: copy.path });
      let renamed: number | undefined;
      try {
        const copied = await copyTree(source, from, destination, to, hidden);
        if ((await fingerprintTree(source, from)) !== copied) throw changed(source);
        const rename = fileCall.rename(to, hidden, destination.name, exclusive);
        renamed = await destination.attemptCommit(
          { kind: "rename", path: copy.path, to: destination.path, moved },
          [rename],
          {
            dir: to,
            name: hidden,
          },
        );
      } finally {
        if (renamed !== 0) await remove(copy.untraced, true, true).catch(() => {});
        destination.progress?.dropNote();
      }
      if (renamed === 0) await removeSource(source, moved);
      return renamed;
    }),
  );
}

export async function removeSource(source: PathAccess, moved: Moved): Promise<void> {
  try {
    await remove(source, true, true, moved);
  } catch (error) {
    const message = `${quote(toText(moved.to))} is a whole copy, but the source is not all removed: ${messageOf(error)}`;
    // Always IO_FAILED, because the caller would retry a QUOTA_EXCEEDED although the move has been made.
    throw new Fault(
      "IO_FAILED",
      message,
      error instanceof Fault ? { errno: error.facts.errno, path: error.facts.path } : {},
    );
  }
}

function changed(source: PathAccess): Fault {
  const path = toText(source.path);
  return new Fault(
    "INTERRUPTED",
    `${quote(path)} changed while it was copied to the other file system, and was not moved`,
    { path },
  );
}
