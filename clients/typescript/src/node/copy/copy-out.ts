// Nothing is ever written through a link, whether this copy made it or an earlier one did: a folder is checked to be
// a real one before anything goes into it, and files and links are made under a new name and renamed into place, which
// replaces a link and cannot replace a folder.
import {
  chmodSync,
  closeSync,
  fchmodSync,
  futimesSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFile,
  writeFileSync,
} from "node:fs";
import { posix } from "node:path";
import { promisify } from "node:util";
import { FileService, FileType } from "@guestwire/protocol";
import type { CopyOptions, CopyResult } from "../../api/files.ts";
import { described } from "../../convert/files.ts";
import { brokenReply, invalid, VMError } from "../../error.ts";
import { download } from "../../files/download.ts";
import { randomId } from "../../random-id.ts";
import type { Channel } from "../../wire/channel.ts";
import { listGuestTree } from "./guest-tree.ts";
import { CopyJob, type Entry, nameInside, needsRecursive, SMALL_BYTES, toBytes, toName, toText } from "./job.ts";

const append = promisify(writeFile);

export function copyOut(
  channel: Channel,
  guestPath: string,
  hostPath: string,
  options: CopyOptions,
): Promise<CopyResult> {
  return CopyJob.run(channel, options, async (job) => {
    if (hostPath === "") throw invalid("hostPath", "is empty");
    const source = toName(guestPath);
    const top = described(
      (await channel.call(FileService.method.stat, job.inGuest(source), { signal: job.signal })).file,
    );
    if (top.type === FileType.DIRECTORY && !options.recursive) throw needsRecursive(guestPath);
    if (top.type !== FileType.DIRECTORY && top.type !== FileType.FILE)
      throw invalid("guestPath", `${JSON.stringify(guestPath)} is neither a file nor a folder`);
    const destination = destinationOf(hostPath, posix.basename(guestPath));
    const tree = await listGuestTree(job, source, top);
    job.expect(tree);
    const directories = tree.directories.flat();

    for (const { path } of directories) makeDirectory(destination + path);
    const large = tree.files.filter(({ size }) => size > SMALL_BYTES);
    await job.eachGroup(
      tree.files.filter(({ size }) => size <= SMALL_BYTES),
      async (group) => {
        // One byte more than its size shows whether a file has grown.
        const reads = await job.batch(
          group.map(({ path, size }) => ({
            case: "read",
            value: { ...job.inGuest(source + path), length: BigInt(size + 1) },
          })),
        );
        for (const [index, entry] of group.entries()) {
          const read = reads[index];
          if (read?.case !== "read") throw brokenReply("it answered a read with something else");
          const { data, eof } = read.value;
          if (!eof) {
            large.push(entry);
            continue;
          }
          await placeFile(destination + entry.path, entry, (fd) => writeFileSync(fd, data));
          job.advance(1, data.length);
        }
      },
    );
    await job.each(large, async (entry) => {
      await placeFile(destination + entry.path, entry, async (fd) => {
        for await (const data of download(channel, job.inGuest(source + entry.path), {}, job.signal)) {
          await append(fd, data);
          job.advance(0, data.length);
        }
      });
      job.advance(1, 0);
    });
    for (const entry of tree.links) {
      await replace(destination + entry.path, (temporary) => {
        symlinkSync(toBytes(entry.target ?? ""), temporary);
        lutimesSync(temporary, new Date(), timeOf(entry));
      });
    }
    for (const entry of directories.reverse()) {
      // The folder that "dir/." is copied into keeps its own mode.
      if (entry.path === "" && destination.endsWith("/.")) continue;
      utimesSync(toBytes(destination + entry.path), new Date(), timeOf(entry));
      chmodSync(toBytes(destination + entry.path), entry.mode);
    }
    job.advance(tree.links.length + directories.length, 0);
    return tree;
  });
}

/** The name comes from the caller, never from the guest. */
function destinationOf(hostPath: string, lastPart: string): string {
  const existing = statSync(hostPath, { throwIfNoEntry: false });
  if (existing?.isDirectory()) return toName(hostPath).replace(/\/+$/, "") + (nameInside(lastPart) || "/.");
  if (existing && !existing.isFile())
    throw invalid("hostPath", `${JSON.stringify(hostPath)} is neither a file nor a folder`);
  return toName(hostPath);
}

function makeDirectory(path: string): void {
  // With a slash at its end, lstat would follow a link.
  const existing = lstatSync(toBytes(path.replace(/(?<=.)\/+$/, "")), { throwIfNoEntry: false });
  if (!existing) mkdirSync(toBytes(path), 0o700);
  if (!existing || existing.isDirectory()) return;
  const message = `on the host: ${JSON.stringify(toText(path))} is in the way of a folder: remove it`;
  throw new VMError("ALREADY_EXISTS", message, { errno: "EEXIST", path: toText(path) });
}

function placeFile(path: string, entry: Entry, fill: (fd: number) => void | Promise<void>): Promise<void> {
  return replace(path, async (temporary) => {
    const fd = openSync(temporary, "wx", 0o600);
    try {
      await fill(fd);
      fchmodSync(fd, entry.mode);
      futimesSync(fd, new Date(), timeOf(entry));
    } finally {
      closeSync(fd);
    }
  });
}

async function replace(path: string, create: (temporary: Buffer) => void | Promise<void>): Promise<void> {
  const folder = path.replace(process.platform === "win32" ? /[^/\\]*$/ : /[^/]*$/, "");
  const temporary = toBytes(`${folder}.guestwire-${randomId()}`);
  try {
    await create(temporary);
    renameSync(temporary, toBytes(path));
  } catch (error) {
    rmSync(temporary, { force: true });
    const failure = error as NodeJS.ErrnoException;
    if (failure.path !== undefined) {
      failure.message = failure.message.replace(/'.*/s, JSON.stringify(toText(path)).replaceAll("$", "$$$$"));
      failure.path = toText(path);
    }
    throw error;
  }
}

/** As a string, since Node takes a negative number for "now". */
function timeOf({ modifiedAt }: Entry): string {
  return String(Number(modifiedAt.seconds) + modifiedAt.nanos / 1e9);
}
