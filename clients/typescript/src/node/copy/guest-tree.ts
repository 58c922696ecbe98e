// Lists a tree in the guest. The guest is untrusted, so every name is checked before it becomes part of a path.
import { type FileInfo, FileType, MAX_DIRECTORY_PAGE } from "@guestwire/protocol";
import { toTime } from "../../convert/records.ts";
import { brokenReply } from "../../error.ts";
import { entryMemoryLimit, listEntries } from "../../files/listing.ts";
import { type CopyJob, type Entry, entryOf, type Tree, toName, toText } from "./job.ts";

const DIRECTORIES_AT_ONCE = 50;
/** PATH_MAX. It also stops a guest that invents an endlessly deep tree. */
export const MAX_PATH_BYTES = 4096;
/**
 * Names that could escape a folder. Windows also treats "\" and ":" as separators, drops a trailing dot or space, and
 * has device names such as NUL in every folder.
 */
const UNSAFE_NAME =
  process.platform === "win32" ? /^$|[/\0\\:]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i : /^\.{0,2}$|[/\0]/;

/** A starting point of the listing. `path` is empty for the source itself, or "/name" for one of its entries. */
export interface Top {
  path: string;
  file: FileInfo;
}

export async function listGuestTree(job: CopyJob, source: string, tops: Top[]): Promise<Tree> {
  const tree: Tree = { directories: [], files: [], links: [], skipped: [] };
  const charge = entryMemoryLimit("copy the tree in parts");
  let level: Entry[] = [];
  const add = (path: string, info: FileInfo): void => {
    if (path.length > MAX_PATH_BYTES) throw brokenReply(`it listed a path of over ${MAX_PATH_BYTES} bytes`);
    charge(info, path.length);
    toTime(info.modifiedAt);
    const { seconds = 0n, nanos = 0 } = info.modifiedAt ?? {};
    // Drop setuid and setgid, which would let the guest's content run with the rights of the host's user.
    const entry = entryOf(path, info.mode & 0o1777, { seconds, nanos });
    if (info.type === FileType.DIRECTORY) level.push(entry);
    else if (info.type === FileType.FILE) {
      entry.size = Number(info.size);
      entry.sparse = info.sparse;
      tree.files.push(entry);
    } else if (info.type === FileType.SYMLINK) {
      entry.target = linkTargetOf(info);
      tree.links.push(entry);
    } else tree.skipped.push(toText(source + path));
  };
  const listGroup = async (parents: Entry[]): Promise<void> => {
    const pageSize = Math.floor(MAX_DIRECTORY_PAGE / Math.max(2, parents.length));
    const pages = await job.batch(
      parents.map(({ path }) => ({ case: "listDirectory", value: { ...job.inGuest(source + path), pageSize } })),
    );
    for (const [index, { path }] of parents.entries()) {
      const page = pages[index];
      if (page?.case !== "listDirectory") throw brokenReply("it answered a listing with something else");
      let last = "";
      const addChild = (info: FileInfo): void => {
        const name = eitherForm(info.name, info.nameBytes);
        checkName(name, last);
        last = name;
        add(`${path}/${name}`, info);
      };
      page.value.entries.forEach(addChild);
      const pageToken = page.value.nextPageToken;
      if (pageToken === "") continue;
      for await (const info of listEntries(job.channel, job.inGuest(source + path), { signal: job.signal, pageToken }))
        addChild(info);
    }
  };

  for (const { path, file } of tops) add(path, file);
  while (level.length > 0) {
    const parents = level;
    tree.directories.push(parents);
    level = [];
    await job.eachGroup(parents, listGroup, DIRECTORIES_AT_ONCE);
  }
  return tree;
}

/** Checks that a name is safe and sorts after `last`, the previous name in the listing ("" for the first). */
export function checkName(name: string, last: string): void {
  if (UNSAFE_NAME.test(name)) throw brokenReply(`it listed the name ${JSON.stringify(toText(name).slice(0, 300))}`);
  if (name <= last) throw brokenReply("it listed names twice, or out of order");
}

function linkTargetOf(info: FileInfo): string {
  const target = eitherForm(info.linkTarget, info.linkTargetBytes);
  if (target === "" || target.includes("\0"))
    throw brokenReply(`it gave the link ${JSON.stringify(info.name.slice(0, 300))} no proper target`);
  return target;
}

function eitherForm(text: string, bytes: Uint8Array): string {
  return bytes.length > 0 ? Buffer.from(bytes).toString("latin1") : toName(text);
}
