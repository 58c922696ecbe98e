import type { SyncResult } from "../../api/sync.ts";
import { toText } from "../copy/job.ts";
import type { Plan } from "./plan.ts";

/** Accumulates the changes of all the passes of one sync. */
export class Report {
  /** The size of each file or link that was sent, by path. */
  readonly #sent = new Map<string, number>();
  readonly #updated = new Set<string>();
  readonly #deleted = new Set<string>();
  readonly #skipped = new Set<string>();

  /**
   * Adds an applied plan. `dropped` holds the planned files that were skipped. `fileName` is the source's name, if the
   * source is a single file.
   */
  add(plan: Plan, dropped: Set<string>, fileName = ""): void {
    const nameOf = (path: string): string => path.slice(1) || fileName;
    for (const { path, size } of [...plan.files, ...plan.links])
      if (!dropped.has(path)) this.#sent.set(nameOf(path), size);
    for (const { path } of [...plan.newFolders, ...plan.attributes]) this.#updated.add(nameOf(path));
    for (const path of plan.newFolderModes.keys()) this.#updated.add(nameOf(path));
    for (const { path } of plan.removals.deleted) this.#deleted.add(nameOf(path));
    for (const path of plan.skipped) this.#skipped.add(nameOf(path));
  }

  get result(): SyncResult {
    const listOf = (names: Iterable<string>): string[] => [...names].sort().map(toText);
    return {
      sent: listOf(this.#sent.keys()),
      updated: listOf([...this.#updated].filter((name) => name !== "" && !this.#sent.has(name))),
      deleted: listOf(this.#deleted),
      skipped: listOf(this.#skipped),
      bytes: [...this.#sent.values()].reduce((sum, size) => sum + size, 0),
    };
  }
}
