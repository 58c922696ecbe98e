// RealPath. The kernel resolves the path when it is opened, and /proc/self/fd then shows the result.
import { AT_FDCWD, type ByteString, FileStatus, fileCall, makeCalls, O_PATH } from "@guestwire/linux";
import { LINK_BYTES } from "./describe.ts";
import { FAILED, type Place } from "./place.ts";
import { statusAt } from "./verdict.ts";

/**
 * The suffix that the kernel adds to the path of a file that has been unlinked, for example because it was replaced.
 */
const DELETED = " (deleted)";

export function realPath(place: Place): Promise<ByteString> {
  return place.using(fileCall.open(AT_FDCWD, place.path, O_PATH), async (fd) => {
    const [room, status] = [Buffer.allocUnsafe(LINK_BYTES), new FileStatus()];
    const calls = [fileCall.status(fd, "", true, status), fileCall.readLink(AT_FDCWD, `/proc/self/fd/${fd}`, room)];
    const path = room.toString("latin1", 0, place.check((await makeCalls(calls, undefined, "stop")).at(-1) ?? 0));
    if (!path.startsWith("/")) throw place.fault(FAILED.ENOENT, "it leads to a pipe or a socket that has no path");
    if (!path.endsWith(DELETED) || (await statusAt(place, path))?.identity === status.identity) return path;
    const former = path.slice(0, -DELETED.length);
    if (await statusAt(place, former)) return former;
    throw place.fault(FAILED.ENOENT);
  });
}
