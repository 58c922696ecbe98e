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
const KEPT_OF_A_KIND = 3;
/** An entry that was handed out this recently may not have been opened yet. */
const IN_USE_MS = 15 * MINUTE_MS;
/** Longer than any build, so a draft this old belongs to a process that died. */
const MAX_DRAFT_MS = 180 * MINUTE_MS;
/** Pruning touches only names of this shape, whatever else the folder holds. */
const ENTRY_NAME = /^(?<kind>.+)-[0-9a-f]{20}(?<draft>\.draft-\w+)?$/;

export function cacheFolder(): string {
  const { GUESTWIRE_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  return resolve(GUESTWIRE_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "guestwire"));
}

export interface CacheRequest {
  /** Entries of one kind supersede each other. */
  kind: string;
  /** Everything that the content depends on, as JSON. */
  key: unknown;
  /** Fills an empty folder, which is renamed afterwards. */
  build(folder: string): Promise<void>;
  progress?: Progress;
}

/** The folder that holds an entry, built first if need be. It appears whole or not at all, and must not be changed. */
export async function cached({ kind, key, build, progress = reportOnStderr }: CacheRequest): Promise<string> {
  const root = cacheFolder();
  const folder = join(root, `${kind}-${createHash("sha256").update(JSON.stringify(key)).digest("hex").slice(0, 20)}`);
  if (!existsSync(folder)) {
    await mkdir(root, { recursive: true });
    const waiting = (): void => progress(`waiting for another process to prepare ${kind}`);
    await exclusively(folder, () => publish(folder, build), waiting);
    await prune(root);
  }
  // A cache that is mounted read-only still serves.
  await utimes(folder, new Date(), new Date()).catch(() => {});
  return folder;
}

async function publish(folder: string, build: CacheRequest["build"]): Promise<void> {
  if (existsSync(folder)) return;
  const draft = makeTemporaryFolder(`${folder}.draft-`);
  // Unpacking an archive gives its folder the archive's time, and pruning would take that draft for an abandoned one.
  const content = join(draft.path, "content");
  try {
    await mkdir(content);
    await build(content);
    await utimes(content, new Date(), new Date());
    await rename(content, folder);
  } catch (error) {
    // Containers can share the cache without sharing the lock.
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
    // Renamed first, so that nobody finds half an entry. Another process may be pruning it too.
    const doomed = join(root, draft ? name : `${name}.draft-pruned`);
    await rename(join(root, name), doomed)
      .then(() => rm(doomed, { recursive: true, force: true }))
      .catch(() => {});
  }
}
