// Scan. A round trip to a worker thread costs more than a system call, so each step is done for a group of directories
// at once: opening them, reading their names, and stat'ing every entry. No state is kept between calls.
import { constants } from "node:fs";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { AT_FDCWD, type ByteString, DirectoryScanner, fileCall, type PackedStatuses } from "@guestwire/linux";
import {
  SCANNED_FLAGS,
  SCANNED_STATUS_BYTES,
  type ScannedDirectorySchema,
  type ScanRequest,
  toErrorDetail,
} from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import { readLinks } from "../files/describe.ts";
import { readSortedNames } from "../files/directory-names.ts";
import { FAILED, type PathAccess } from "../files/path-access.ts";
import { batchFractionFor } from "./batch-fraction.ts";
import { parentsOf, rulesOf } from "./rules.ts";
import { accessInTree, pathsInTree } from "./tree-paths.ts";

type Scanned = MessageInitShape<typeof ScannedDirectorySchema>;

const DIRECTORIES_AT_ONCE = 64;
/** An answer gets no further entry once it is this large, so that it can get through a connection that is often cut. */
const PAGE_BYTES = 512 * 1024;
const MAX_ENTRIES_AT_ONCE = 8192;
const LINKS_AT_ONCE = 64;
/**
 * How many times a call rereads a directory that changed during the scan, before it reports that directory as failed.
 */
const MAX_REREADS = 8;
/** The memory for one call: the page, and one group's names and statuses. */
const WORK_BYTES = 4 * PAGE_BYTES;
/** The most of the budget that the names of one large directory may take. */
const BUDGET_SHARE = 1 / 8;

interface Directory {
  access: PathAccess;
  /** The directory's descriptor, or minus the errno with which opening or reading it failed. */
  fd: number;
  /** Sorted. */
  names: ByteString[];
  /** True if the directory has more names after `names`. */
  more: boolean;
  /** True if `names` continues an earlier page, and so does not begin with the directory's first entry. */
  continued: boolean;
}

class Page {
  readonly directories: Scanned[] = [];
  readonly scanner: DirectoryScanner;
  more = false;
  roomBytes: number;
  rereadsLeft = MAX_REREADS;

  /** `fraction` shrinks the page, and each batch of work for it, under a small budget. */
  constructor(
    readonly fraction: number,
    top: PathAccess,
  ) {
    this.scanner = new DirectoryScanner(DIRECTORIES_AT_ONCE * fraction, SCANNED_FLAGS, top.credentials);
    this.roomBytes = PAGE_BYTES * fraction;
  }

  get full(): boolean {
    return this.more || this.roomBytes <= 0;
  }
}

export async function scan(top: PathAccess, request: ScanRequest) {
  const paths = pathsInTree("directories", request.directories);
  const fraction = batchFractionFor(top.budget, WORK_BYTES);
  const giveBack = top.budget.borrow(WORK_BYTES * fraction, "this scan");
  try {
    const page = new Page(fraction, top);
    const after = Buffer.from(request.after).toString("latin1");
    const wantsParents = request.withRules && paths[0] === "" && after === "";
    while (page.directories.length < paths.length && !page.full) {
      const group = paths.slice(page.directories.length, page.directories.length + DIRECTORIES_AT_ONCE * fraction);
      await scanGroup(top, group, page.directories.length === 0 ? after : "", request.withRules, page);
    }
    const parents = wantsParents && !page.directories[0]?.failure ? await parentsOf(top) : [];
    return { directories: page.directories, more: page.more, parents };
  } finally {
    giveBack();
  }
}

/** Adds as many of the directories to the page as it can, from the first on. */
async function scanGroup(top: PathAccess, paths: ByteString[], after: ByteString, withRules: boolean, page: Page) {
  const accesses = paths.map((path) => accessInTree(top, path));
  const flagsOf = (access: PathAccess): number =>
    constants.O_RDONLY | constants.O_DIRECTORY | (access === top ? 0 : constants.O_NOFOLLOW);
  const fds = await top.attemptAll(accesses.map((access) => fileCall.open(AT_FDCWD, access.path, flagsOf(access))));
  try {
    const directories = await readNames(accesses, fds, after, page);
    const statuses = await page.scanner.statuses(directories);
    for (const [index, directory] of directories.entries()) {
      if (page.full) return;
      const described = describe(directory, statuses[index] as PackedStatuses, withRules, page);
      const scanned = await described.catch((error) => toFailed(error, page));
      if (!scanned) return;
      page.directories.push(scanned);
    }
  } finally {
    await top.close(...fds.filter((fd) => fd >= 0));
  }
}

/** Reads the names of the directories, and stops once it has as many names as are stat'ed in one batch. */
async function readNames(accesses: PathAccess[], fds: number[], after: ByteString, page: Page): Promise<Directory[]> {
  const maxNames = MAX_ENTRIES_AT_ONCE * page.fraction;
  const directories: Directory[] = [];
  let count = 0;
  for (const names of await page.scanner.names(fds)) {
    if (count >= maxNames) break;
    const index = directories.length;
    const floor = index === 0 ? after : "";
    const fd = typeof names === "number" ? names : (fds[index] as number);
    const directory: Directory = {
      access: accesses[index] as PathAccess,
      fd,
      names: [],
      more: false,
      continued: floor !== "",
    };
    if (names === "large") await readLarge(directory, floor, maxNames - count);
    else if (typeof names !== "number") directory.names = floor === "" ? names : names.filter((name) => name > floor);
    directories.push(directory);
    count += directory.names.length;
    if (directory.more) break;
  }
  return directories;
}

async function readLarge(directory: Directory, floor: ByteString, maxNames: number): Promise<void> {
  const { access, fd } = directory;
  await access.must(fileCall.seek(fd, 0));
  const sorted = await readSortedNames(access, fd, BUDGET_SHARE, floor);
  try {
    directory.more = sorted.ceiling !== undefined;
    for (const name of sorted.after(floor)) {
      if (directory.names.length === maxNames) {
        directory.more = true;
        break;
      }
      directory.names.push(name);
    }
  } finally {
    sorted.release();
  }
}

async function describe(
  directory: Directory,
  statuses: PackedStatuses,
  withRules: boolean,
  page: Page,
): Promise<Scanned> {
  const { access, names } = directory;
  const fd = access.check(directory.fd);
  const present: ByteString[] = [];
  const links: ByteString[] = [];
  let next = 0;
  let { roomBytes } = page;
  for (; next < names.length && roomBytes > 0; next++) {
    const [name, result] = [names[next] as ByteString, statuses.results[next] as number];
    if (result === FAILED.ENOENT) continue;
    if (result < 0) throw access.below(name).fault(result);
    const targetBytes = statuses.linkBytes(next);
    if (targetBytes !== undefined) links.push(name);
    statuses.move(next, present.length);
    present.push(name);
    roomBytes -= name.length + 1 + SCANNED_STATUS_BYTES + (targetBytes ?? 0);
  }
  const more = directory.more || next < names.length;
  if (more && present.length === 0) throw access.fault(FAILED.EAGAIN, "its entries vanish as they are listed");

  const linkTargets: Buffer[] = [];
  for (let at = 0; at < links.length; at += LINKS_AT_ONCE)
    for (const target of await readLinks(access, fd, links.slice(at, at + LINKS_AT_ONCE))) {
      if (target === "") throw access.below(links[linkTargets.length] as ByteString).fault(FAILED.EAGAIN, "it changed");
      linkTargets.push(Buffer.from(target, "latin1"));
    }
  const mayHaveRules = directory.more || names.includes(".gitignore") || names.includes(".git");
  const rules = withRules && !directory.continued && mayHaveRules ? await rulesOf(access) : undefined;
  page.roomBytes = roomBytes - (rules?.rules.length ?? 0);
  page.more = more;
  const joined = Buffer.from(present.length > 0 ? `${present.join("\0")}\0` : "", "latin1");
  return { names: joined, statuses: statuses.first(present.length), linkTargets, ...rules };
}

/**
 * Turns a failed system call into the result of one directory. Any other error, such as a lack of memory, fails the
 * whole call. Returns undefined if the directory should be read again.
 */
function toFailed(error: unknown, page: Page): Scanned | undefined {
  if (!(error instanceof Fault) || !error.facts.errno) throw error;
  if (error.facts.errno === "EAGAIN" && page.rereadsLeft-- > 0) return undefined;
  page.roomBytes -= error.message.length + (error.facts.path?.length ?? 0);
  return { failure: { message: error.message, detail: toErrorDetail(error.code, error.facts) } };
}
