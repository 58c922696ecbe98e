// Applies a sync's plan to the destination, in this order:
// 1. Unlock the folders in which something will change: give their owner full access.
// 2. Remove entries, deepest first.
// 3. Create folders, shallowest first, and unlocked.
// 4. Set the modes and times of existing files, and then send the content.
// 5. Give the folders their final modes, deepest first. This step runs even after a failure.

import type { Plan } from "./plan.ts";
import { parentOf } from "./removals.ts";
import type { Side } from "./side.ts";

const OWNER_MAY_ALL = 0o700;
/** Only a file's owner may set its time. A wrong time is harmless: it only costs a checksum in the next sync. */
const HARMLESS_FOR_A_TIME = ["ENOENT", "EPERM"];

export interface Applying {
  destination: Side;
  sendContent(): Promise<void>;
  /** Runs `work` on the destination even if the sync has failed or was aborted. */
  cleanUp(work: (destination: Side) => Promise<void>): Promise<void>;
}

export async function apply(plan: Plan, { destination, sendContent, cleanUp }: Applying): Promise<void> {
  const removals = [...plan.removals.deleted, ...plan.removals.unshared];
  const unlocked = lockedFolders(plan, [...removals, ...plan.newFolders, ...plan.files, ...plan.links]);
  /** The mode that each unlocked folder must end up with. It is kept current, since any step may fail. */
  const finalModes = new Map(unlocked.map(({ path, mode }) => [path, mode]));
  const relock = async (side: Side): Promise<void> => {
    const modes = [...finalModes].map(([path, mode]) => ({ path, mode }));
    for (const level of byDepth(modes).reverse()) await side.setAttributes(level, ["ENOENT", "EPERM"]);
  };
  try {
    for (const level of byDepth(unlocked)) await destination.setAttributes(level.map(withOwnerAccess), ["EPERM"]);
    for (const level of byDepth(removals).reverse()) {
      await destination.remove(level);
      for (const { path } of level) finalModes.delete(path);
    }
    for (const level of byDepth(plan.newFolders)) {
      await destination.makeFolders(level.map(withOwnerAccess));
      for (const { path, mode } of level) if (isLocked(mode)) finalModes.set(path, mode);
    }
    const times = plan.attributes.filter(({ mode }) => mode === undefined);
    const modes = plan.attributes.filter(({ mode }) => mode !== undefined);
    await destination.setAttributes(times, HARMLESS_FOR_A_TIME);
    await destination.setAttributes(modes, ["ENOENT"]);
    await sendContent();
    await destination.setAttributes(plan.modesAfterContent, ["ENOENT"]);
    const changed = [...plan.newFolderModes].map(([path, mode]) => ({ path, mode }));
    // Set new modes here so that a refusal is reported. `relock` ignores EPERM, as such a folder was never unlocked.
    await destination.setAttributes(changed.map(withOwnerAccess), ["ENOENT"]);
    for (const { path, mode } of changed) {
      if (isLocked(mode)) finalModes.set(path, mode);
      else finalModes.delete(path);
    }
  } catch (error) {
    await cleanUp(relock).catch(() => {});
    throw error;
  }
  await cleanUp(relock);
}

/** Returns the destination's folders in which something will change but to which the owner lacks full access. */
function lockedFolders({ folderModes }: Plan, changes: { path: string }[]): { path: string; mode: number }[] {
  const parents = new Set(changes.filter(({ path }) => path !== "").map(({ path }) => parentOf(path)));
  return [...parents].flatMap((path) => {
    const mode = folderModes.get(path);
    return mode !== undefined && isLocked(mode) ? [{ path, mode }] : [];
  });
}

function isLocked(mode: number): boolean {
  return (mode & OWNER_MAY_ALL) !== OWNER_MAY_ALL;
}

function withOwnerAccess({ path, mode }: { path: string; mode: number }): { path: string; mode: number } {
  return { path, mode: mode | OWNER_MAY_ALL };
}

/** Groups the entries by depth, shallowest first. */
function byDepth<T extends { path: string }>(entries: T[]): T[][] {
  const levels: T[][] = [];
  for (const entry of entries) {
    const depth = entry.path.split("/").length;
    levels[depth] ??= [];
    levels[depth].push(entry);
  }
  return levels.filter((level) => level.length > 0);
}
