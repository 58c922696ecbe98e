// RealPath. The kernel resolves the path when it is opened, and /proc/self/fd then shows the result.
import { AT_FDCWD, type ByteString, FileStatus, fileCall, makeCalls, O_PATH } from "@guestwire/linux";
import { LINK_BYTES } from "./describe.ts";
import { FAILED, type PathAccess } from "./path-access.ts";
import { statusAt } from "./verdict.ts";

/**
 * The suffix that the kernel adds to the path of a file that has been unlinked, for example because it was replaced.
 */
const DELETED = " (deleted)";

export function realPath(access: PathAccess): Promise<ByteString> {
  return access.withOpen(fileCall.open(AT_FDCWD, access.path, O_PATH), async (fd) => {
    const [buffer, status] = [Buffer.allocUnsafe(LINK_BYTES), new FileStatus()];
    const calls = [fileCall.status(fd, "", true, status), fileCall.readLink(AT_FDCWD, `/proc/self/fd/${fd}`, buffer)];
    const path = buffer.toString("latin1", 0, access.check((await makeCalls(calls, undefined, "stop")).at(-1) ?? 0));
    if (!path.startsWith("/")) throw access.fault(FAILED.ENOENT, "it leads to a pipe or a socket that has no path");
    if (!path.endsWith(DELETED) || (await statusAt(access, path))?.identity === status.identity) return path;
    const former = path.slice(0, -DELETED.length);
    if (await statusAt(access, former)) return former;
    throw access.fault(FAILED.ENOENT);
  });
}
