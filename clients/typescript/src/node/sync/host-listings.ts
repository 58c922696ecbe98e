// Lists folders on the host. The addon lists many at once on a thread. Without it, Node's own calls are used.
import { constants, lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { AT_FDCWD, DirectoryScanner, fileCall, makeCalls } from "@guestwire/linux";
import { SCANNED_FLAGS } from "@guestwire/protocol";
import { forEachAtOnce } from "../../waiting.ts";
import { toBytes } from "../copy/job.ts";
import { ignoringErrnos } from "../host-error.ts";
import { Listing, packStatuses } from "./listing.ts";
import type { Pacer } from "./pacer.ts";
import { GONE } from "./side.ts";

const FOLDERS_IN_GROUP = 64;
/** One group is read on a thread while the results of the other are processed. */
const GROUPS_AT_ONCE = 2;

/** Returns a listing for each folder, or undefined for a folder that has vanished. */
export async function listFolders(folders: string[], pacer: Pacer): Promise<(Listing | undefined)[]> {
  const listings = new Array<Listing | undefined>(folders.length);
  const starts = Array.from({ length: Math.ceil(folders.length / FOLDERS_IN_GROUP) }, (_, n) => n * FOLDERS_IN_GROUP);
  const idle: DirectoryScanner[] = [];
  await forEachAtOnce(starts, GROUPS_AT_ONCE, async (start) => {
    const group = folders.slice(start, start + FOLDERS_IN_GROUP);
    const scanner = idle.pop() ?? new DirectoryScanner(FOLDERS_IN_GROUP, SCANNED_FLAGS, undefined);
    // This fails on a platform without the addon.
    const together = await listTogether(scanner, group).catch(() => []);
    idle.push(scanner);
    for (const [index, folder] of group.entries()) {
      if (pacer.due) await pacer.pause();
      listings[start + index] = together[index] ?? (await listAlone(folder, pacer));
    }
  });
  return listings;
}

/**
 * Lists folders with the addon. A folder in which anything fails or changes gets undefined, and the caller then retries
 * it with `listAlone`, which reports any real error.
 */
async function listTogether(scanner: DirectoryScanner, folders: string[]): Promise<(Listing | undefined)[]> {
  const opens = folders.map((path) => fileCall.open(AT_FDCWD, path, constants.O_RDONLY | constants.O_DIRECTORY));
  const fds = await makeCalls(opens, undefined, "go on");
  try {
    const read = await scanner.names(fds);
    const opened = read.map((names, index) => ({
      fd: fds[index] as number,
      names: names === "large" ? namesIn(folders[index] as string) : typeof names === "number" ? [] : names,
    }));
    return (await scanner.statuses(opened)).map((statuses, index) => {
      if (typeof read[index] === "number" || statuses.results.some((result) => result < 0)) return undefined;
      const names = opened[index]?.names ?? [];
      const listing = new Listing(names, statuses.first(names.length));
      listing.findTargets((name) => readlinkSync(toBytes(`${folders[index]}/${name}`), "latin1"));
      return listing;
    });
  } finally {
    await makeCalls(fds.filter((fd) => fd >= 0).map(fileCall.close), undefined, "go on");
  }
}

async function listAlone(folder: string, pacer: Pacer): Promise<Listing | undefined> {
  const all = ignoringErrnos(GONE, () => namesIn(folder));
  if (!all) return undefined;
  const [names, statuses, targets]: [string[], Stats[], string[]] = [[], [], []];
  for (const name of all) {
    if (pacer.due) await pacer.pause();
    const path = toBytes(`${folder}/${name}`);
    ignoringErrnos(["ENOENT"], () => {
      const stats = lstatSync(path);
      if (stats.isSymbolicLink()) targets.push(readlinkSync(path, "latin1"));
      names.push(name);
      statuses.push(stats);
    });
  }
  const listing = new Listing(names, packStatuses(statuses));
  const waiting = targets.values();
  listing.findTargets(() => waiting.next().value as string);
  return listing;
}

function namesIn(folder: string): string[] {
  return readdirSync(toBytes(folder), "latin1").sort();
}
