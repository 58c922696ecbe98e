import type { SyncResult } from "../../api/sync.ts";
import { toText } from "../copy/job.ts";
import type { Plan } from "./plan.ts";

/** What the passes of one sync have done. */
export class Report {
  /** With the size of each. */
  readonly #sent = new Map<string, number>();
  readonly #updated = new Set<string>();
  readonly #deleted = new Set<string>();
  readonly #skipped = new Set<string>();

  /** `dropped` are the files of the plan that were not sent after all. `fileName` is that of a source that is one file. */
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
