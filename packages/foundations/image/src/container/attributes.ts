// Sets extended attributes on a finished disk with debugfs, since mke2fs drops nearly all of those in a tar archive.
//
// debugfs parses a script, and a file name from the image could inject commands into it. So the script names files by
// their inode numbers, and takes each value from a scratch file.
import { writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { Writable } from "node:stream";
import { BLOCK_BYTES, type E2fsprogs } from "./e2fsprogs.ts";
import { type Folder, type Inode, type RawName, shown, walk } from "./inodes.ts";
import type { Job } from "./job.ts";
import { runTool } from "./tool.ts";

const ROOT_INODE = 2;
/** The namespaces that Linux has. Archives from a Mac hold others, which container engines drop too. */
const LINUX_NAME = /^((user|trusted|security)\..|system\.posix_acl_(access|default)$)/s;
const MAX_NAME_BYTES = 255;
/** ext4 keeps all the attributes of a file in one block, of which a header and an end mark take 36 bytes. */
const ROOM_BYTES = BLOCK_BYTES - 36;
const ENTRY_BYTES = 16;

export async function writeAttributes(root: Folder, disk: string, tools: E2fsprogs, job: Job): Promise<void> {
  const wanted = attributesToSet(root, job);
  if (wanted.size === 0) return;
  const debugfs = (flags: string[], commands: string[]): Promise<string> => runDebugfs(tools, flags, disk, commands);
  const numbers = await inodeNumbers(root, new Set(wanted.keys()), (commands) => debugfs([], commands));
  const valueFiles = new Map<string, string>();
  const commands = [];
  for (const [inode, attributes] of wanted) {
    for (const [name, value] of attributes) {
      const file = valueFiles.get(value) ?? job.scratchFile();
      if (!valueFiles.has(value)) await writeFile(file, value, "latin1");
      valueFiles.set(value, file);
      commands.push(`ea_set -f ${basename(file)} <${numbers.get(inode)}> "${name.replaceAll('"', '""')}"`);
    }
  }
  await debugfs(["-w"], commands);
}

function attributesToSet(root: Folder, job: Job): Map<Inode, [name: RawName, value: string][]> {
  const wanted = new Map<Inode, [RawName, string][]>();
  const lost = { count: 0, first: "" };
  for (const [path, inode] of walk(root)) {
    if (!inode.attributes || wanted.has(inode)) continue;
    let room = ROOM_BYTES;
    const kept: [RawName, string][] = [];
    // In name order, capabilities (security.*) and ACLs (system.*) get their room before user.* does.
    for (const [name, value] of [...inode.attributes].sort(([a], [b]) => (a < b ? -1 : 1))) {
      if (!LINUX_NAME.test(name)) continue;
      const bytes = ENTRY_BYTES + 4 * (Math.ceil(name.length / 4) + Math.ceil(value.length / 4));
      if (bytes <= room && name.length <= MAX_NAME_BYTES && !/[\0\r\n]/.test(name)) {
        room -= bytes;
        kept.push([name, value]);
      } else if (lost.count++ === 0) {
        lost.first = `${shown(name)} of ${shown(path.slice(1) || "/")}`;
      }
    }
    if (kept.length > 0) wanted.set(inode, kept);
  }
  if (lost.count > 0) {
    const which = lost.count > 1 ? `${lost.first}, and ${lost.count - 1} more,` : lost.first;
    job.warnings.push(
      `the extended attribute ${which} was left out: a file has 4 KiB for them, and a name is one line`,
    );
  }
  return wanted;
}

/** Finds the inode numbers on the disk by listing the folders that lead to the wanted inodes, one level at a time. */
async function inodeNumbers(
  root: Folder,
  wanted: Set<Inode>,
  debugfs: (commands: string[]) => Promise<string>,
): Promise<Map<Inode, number>> {
  const leading = new Set<Inode>();
  const markLeading = (inode: Inode): boolean => {
    if (inode.kind === "folder")
      for (const child of inode.children.values()) if (markLeading(child)) leading.add(inode);
    return leading.has(inode) || wanted.has(inode);
  };
  markLeading(root);
  const numbers = new Map<Inode, number>([[root, ROOT_INODE]]);
  for (let level = [root]; level.length > 0; ) {
    const output = await debugfs(level.map((folder) => `ls -p <${numbers.get(folder)}>`));
    const next: Folder[] = [];
    let index = -1;
    // An entry is /INODE/MODE/UID/GID/NAME/SIZE/. No name has a slash, and each listing starts with ".".
    for (const [, number, name = ""] of output.matchAll(/\/(\d+)\/\d+\/-?\d+\/-?\d+\/([^/]*)\/\d*\/\n/g)) {
      if (name === ".") index++;
      const child = level[index]?.children.get(name);
      if (!child || number === "0") continue;
      numbers.set(child, Number(number));
      if (child.kind === "folder" && leading.has(child)) next.push(child);
    }
    level = next;
  }
  return numbers;
}

/** Runs debugfs in the scratch folder, which holds the disk and the files with the attributes' values. */
async function runDebugfs(tools: E2fsprogs, flags: string[], disk: string, commands: string[]): Promise<string> {
  const chunks: Buffer[] = [];
  const output = new Writable({ write: (chunk, _, done) => done(void chunks.push(chunk)) });
  const input = [Buffer.from(`${commands.join("\n")}\n`, "latin1")];
  const options = { input, output, env: tools.env, cwd: dirname(disk) };
  const said = await runTool([...tools.debugfs, ...flags, "-f", "-", basename(disk)], options);
  // debugfs exits with 0 even if a command failed, so anything on stderr other than its version line counts as a
  // failure.
  const complaints = said.replace(/^debugfs \d.*\n?/, "");
  if (complaints) throw new Error(`its extended attributes could not be set: ${complaints}`);
  return Buffer.concat(chunks).toString("latin1");
}
