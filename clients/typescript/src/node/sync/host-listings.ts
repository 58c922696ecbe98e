// Lists the host's folders: many at once on a thread, where there is the addon, and otherwise with Node's own calls.
import { constants, lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { AT_FDCWD, DirectoryScanner, fileCall, makeCalls } from "@guestwire/linux";
import { SCANNED_FLAGS } from "@guestwire/protocol";
import { forEachAtOnce } from "../../waiting.ts";
import { toBytes } from "../copy/job.ts";
import { unless } from "../host-error.ts";
import { Listing, packStatuses } from "./listing.ts";
import type { Pacer } from "./pacer.ts";
import { GONE } from "./side.ts";

const FOLDERS_IN_GROUP = 64;
/** One is on a thread while the other is being packed. */
const GROUPS_AT_ONCE = 2;

/** Gives undefined for a folder that is no longer there. */
export async function listFolders(folders: string[], pacer: Pacer): Promise<(Listing | undefined)[]> {
  const listings = new Array<Listing | undefined>(folders.length);
  const starts = Array.from({ length: Math.ceil(folders.length / FOLDERS_IN_GROUP) }, (_, n) => n * FOLDERS_IN_GROUP);
  const idle: DirectoryScanner[] = [];
  await forEachAtOnce(starts, GROUPS_AT_ONCE, async (start) => {
    const group = folders.slice(start, start + FOLDERS_IN_GROUP);
    const scanner = idle.pop() ?? new DirectoryScanner(FOLDERS_IN_GROUP, SCANNED_FLAGS, undefined);
    // This fails where there is no addon.
    const together = await listTogether(scanner, group).catch(() => []);
    idle.push(scanner);
    for (const [index, folder] of group.entries()) {
      if (pacer.due) await pacer.pause();
      listings[start + index] = together[index] ?? (await listAlone(folder, pacer));
    }
  });
  return listings;
}

/** Leaves out a folder in which anything fails or changes. That is then listed alone, which also gives its error. */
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
  const all = unless(GONE, () => namesIn(folder));
  if (!all) return undefined;
  const [names, statuses, targets]: [string[], Stats[], string[]] = [[], [], []];
  for (const name of all) {
    if (pacer.due) await pacer.pause();
    const path = toBytes(`${folder}/${name}`);
    unless(["ENOENT"], () => {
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
