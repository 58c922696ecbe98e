// The cache of downloads and built files, which several processes may use at once.
//
// An entry is a folder named after its kind and a hash of its key. It is built under a lock in a temporary folder,
// called a draft, and then renamed into place, so it is either complete or absent. An entry's modification time is the
// time of its last use. After each build, the entries and drafts that have been idle for too long are removed.

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat, utimes } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { exclusively } from "./lock.ts";
import { type Progress, reportOnStderr } from "./progress.ts";
import { makeTemporaryFolder } from "./temporary-folder.ts";

const MINUTE_MS = 60_000;
const MAX_IDLE_MS = 30 * 24 * 60 * MINUTE_MS;
/** This many of each kind, the most recently used, are kept for MAX_IDLE_MS. The others are kept for only IN_USE_MS. */
const KEPT_OF_A_KIND = 3;
/** An entry that was used this recently is never pruned, because its user may not have opened it yet. */
const IN_USE_MS = 15 * MINUTE_MS;
/**
 * A draft is the temporary folder in which an entry is built. No build takes this long, so an older draft was left by a
 * process that died.
 */
const MAX_DRAFT_MS = 180 * MINUTE_MS;
/** Pruning touches only names of this shape, whatever else the folder holds. */
const ENTRY_NAME = /^(?<kind>.+)-[0-9a-f]{20}(?<draft>\.draft-\w+)?$/;

export function cacheFolder(): string {
  const { GUESTWIRE_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  return resolve(GUESTWIRE_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "guestwire"));
}

export interface CacheRequest {
  /** Entries of the same kind are versions of one thing, of which only the newest few are kept. */
  kind: string;
  /** Everything that the content depends on, as JSON. */
  key: unknown;
  /** Builds the entry in an empty folder, which is then renamed into place. */
  build(folder: string): Promise<void>;
  progress?: Progress;
}

/** Returns the folder of an entry, which is built first if it is missing. The caller must not change its content. */
export async function cached({ kind, key, build, progress = reportOnStderr }: CacheRequest): Promise<string> {
  const root = cacheFolder();
  const folder = join(root, `${kind}-${createHash("sha256").update(JSON.stringify(key)).digest("hex").slice(0, 20)}`);
  if (!existsSync(folder)) {
    await mkdir(root, { recursive: true });
    const waiting = (): void => progress(`waiting for another process to prepare ${kind}`);
    await exclusively(folder, () => publish(folder, build), waiting);
    await prune(root);
  }
  // Mark the entry as used. This fails on a cache that is mounted read-only, which is still usable.
  await utimes(folder, new Date(), new Date()).catch(() => {});
  return folder;
}

async function publish(folder: string, build: CacheRequest["build"]): Promise<void> {
  if (existsSync(folder)) return;
  const draft = makeTemporaryFolder(`${folder}.draft-`);
  // The build runs in a subfolder, because unpacking an archive gives the folder the archive's modification time. If
  // the draft itself got that old time, pruning would delete it as abandoned.
  const content = join(draft.path, "content");
  try {
    await mkdir(content);
    await build(content);
    await utimes(content, new Date(), new Date());
    await rename(content, folder);
  } catch (error) {
    // Another process may have published the entry first: containers can share the cache without sharing the lock.
    if (!existsSync(folder)) throw error;
  } finally {
    await draft.remove();
  }
}

async function prune(root: string): Promise<void> {
  const entries = [];
  for (const name of await readdir(root)) {
    const parts = ENTRY_NAME.exec(name)?.groups;
    const status = parts && (await stat(join(root, name)).catch(() => undefined));
    if (status) entries.push({ name, kind: parts.kind, draft: parts.draft, idleMs: Date.now() - status.mtimeMs });
  }
  for (const { name, kind, draft, idleMs } of entries) {
    const newer = entries.filter((other) => other.kind === kind && !other.draft && other.idleMs < idleMs).length;
    if (idleMs < (draft ? MAX_DRAFT_MS : newer >= KEPT_OF_A_KIND ? IN_USE_MS : MAX_IDLE_MS)) continue;
    // The entry is renamed first, so that nobody finds it half deleted. Another process may be pruning it too.
    const renamed = join(root, draft ? name : `${name}.draft-pruned`);
    await rename(join(root, name), renamed)
      .then(() => rm(renamed, { recursive: true, force: true }))
      .catch(() => {});
  }
}
