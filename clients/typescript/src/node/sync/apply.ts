// Carries out a plan.

import type { Plan } from "./plan.ts";
import { parentOf } from "./removals.ts";
import type { Side } from "./side.ts";

const OWNER_MAY_ALL = 0o700;
/** Only a file's owner may set its time, and a time that stays wrong costs only a checksum. */
const HARMLESS_FOR_A_TIME = ["ENOENT", "EPERM"];

export interface Applying {
  destination: Side;
  sendContent(): Promise<void>;
  /** Runs `work` on the destination even if the sync has failed or was aborted. */
  regardless(work: (destination: Side) => Promise<void>): Promise<void>;
}

/** A folder stays open to its owner until it is full. */
export async function apply(plan: Plan, { destination, sendContent, regardless }: Applying): Promise<void> {
  const removals = [...plan.removals.deleted, ...plan.removals.unshared];
  const opened = closedFolders(plan, [...removals, ...plan.newFolders, ...plan.files, ...plan.links]);
  /** The modes that folders must be given back, as far as the work has got. */
  const finalModes = new Map(opened.map(({ path, mode }) => [path, mode]));
  const close = async (side: Side): Promise<void> => {
    const modes = [...finalModes].map(([path, mode]) => ({ path, mode }));
    for (const level of byDepth(modes).reverse()) await side.setAttributes(level, ["ENOENT", "EPERM"]);
  };
  try {
    for (const level of byDepth(opened)) await destination.setAttributes(level.map(toOpen), ["EPERM"]);
    for (const level of byDepth(removals).reverse()) {
      await destination.remove(level);
      for (const { path } of level) finalModes.delete(path);
    }
    for (const level of byDepth(plan.newFolders)) {
      await destination.makeFolders(level.map(toOpen));
      for (const { path, mode } of level) if (isClosed(mode)) finalModes.set(path, mode);
    }
    const times = plan.attributes.filter(({ mode }) => mode === undefined);
    const modes = plan.attributes.filter(({ mode }) => mode !== undefined);
    await destination.setAttributes(times, HARMLESS_FOR_A_TIME);
    await destination.setAttributes(modes, ["ENOENT"]);
    await sendContent();
    await destination.setAttributes(plan.modesAfterContent, ["ENOENT"]);
    const changed = [...plan.newFolderModes].map(([path, mode]) => ({ path, mode }));
    // A refusal of a new mode is reported here. Closing passes over one, since that folder was never opened.
    await destination.setAttributes(changed.map(toOpen), ["ENOENT"]);
    for (const { path, mode } of changed) {
      if (isClosed(mode)) finalModes.set(path, mode);
      else finalModes.delete(path);
    }
  } catch (error) {
    await regardless(close).catch(() => {});
    throw error;
  }
  await regardless(close);
}

/** Those of the destination's folders in which something changes, and that their owner may not change. */
function closedFolders({ folderModes }: Plan, changes: { path: string }[]): { path: string; mode: number }[] {
  const parents = new Set(changes.filter(({ path }) => path !== "").map(({ path }) => parentOf(path)));
  return [...parents].flatMap((path) => {
    const mode = folderModes.get(path);
    return mode !== undefined && isClosed(mode) ? [{ path, mode }] : [];
  });
}

function isClosed(mode: number): boolean {
  return (mode & OWNER_MAY_ALL) !== OWNER_MAY_ALL;
}

function toOpen({ path, mode }: { path: string; mode: number }): { path: string; mode: number } {
  return { path, mode: mode | OWNER_MAY_ALL };
}

/** The top first. */
function byDepth<T extends { path: string }>(entries: T[]): T[][] {
  const levels: T[][] = [];
  for (const entry of entries) {
    const depth = entry.path.split("/").length;
    levels[depth] ??= [];
    levels[depth].push(entry);
  }
  return levels.filter((level) => level.length > 0);
}
