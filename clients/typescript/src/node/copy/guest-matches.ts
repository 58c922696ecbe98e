// Expands a glob for `copyOut`. The guest supplies these names, so `expand` checks each against the caller's pattern.
import { FileService, FileType } from "@guestwire/protocol";
import { requireFileInfo } from "../../convert/files.ts";
import { brokenReply, invalid, VMError } from "../../error.ts";
import { type Expanded, expand } from "../../files/find.ts";
import { checkName, type Top } from "./guest-tree.ts";
import { type CopyJob, nameInside, needsRecursive, toText } from "./job.ts";

/** Returns the matches. A match that is a symbolic link is followed, like a link that is named as the source. */
export async function listMatches(job: CopyJob, pattern: string, recursive: boolean): Promise<Expanded[]> {
  const { channel, user, signal } = job;
  const matches = await expand(channel, pattern, { user, signal });
  for (const { path, errno } of matches) {
    if (errno === "") continue;
    const code = ["EACCES", "EPERM"].includes(errno) ? "PERMISSION_DENIED" : "IO_FAILED";
    const message = `cannot search ${JSON.stringify(path)} for ${JSON.stringify(pattern)} (${errno.slice(0, 20)})`;
    throw new VMError(code, message, { errno, path });
  }
  if (matches.length === 0)
    throw new VMError("NOT_FOUND", `nothing in the guest matches ${JSON.stringify(pattern)}`, { path: pattern });
  await job.each(matches, async (match) => {
    if (match.file.type === FileType.SYMLINK)
      match.file = requireFileInfo(
        (await channel.call(FileService.method.stat, job.inGuest(match.bytes), { signal })).file,
      );
    if (match.file.type === FileType.SYMLINK) throw brokenReply("it did not follow a link");
    if (match.file.type === FileType.DIRECTORY && !recursive) throw needsRecursive(match.path);
  });
  return matches;
}

/**
 * Groups the matches by their parent folder, so that each group can be copied as one tree. A match such as "dir/." has
 * no name of its own, and forms a group by itself.
 */
export function topsByFolder(matches: Expanded[]): [folder: string, tops: Top[]][] {
  const folders = new Map<string, Top[]>();
  const nameless: [string, Top[]][] = [];
  const pathOfName = new Map<string, string>();
  for (const { path, bytes, file } of matches) {
    const slashAt = bytes.lastIndexOf("/");
    const name = bytes.slice(slashAt + 1);
    if (nameInside(name) === "") {
      nameless.push([bytes, [{ path: "", file }]]);
      continue;
    }
    checkName(name, "");
    const earlier = pathOfName.get(name);
    if (earlier !== undefined) {
      const both = `${JSON.stringify(earlier)} and ${JSON.stringify(path)}`;
      throw invalid(
        "guestPath",
        `matches ${both}, which would both become ${JSON.stringify(toText(name))}: copy them apart`,
      );
    }
    pathOfName.set(name, path);
    const folder = slashAt < 0 ? "." : bytes.slice(0, slashAt) || "/.";
    if (!folders.has(folder)) folders.set(folder, []);
    folders.get(folder)?.push({ path: `/${name}`, file });
  }
  return [...folders, ...nameless];
}
