// Creates the folders of a copy into the guest. A new folder gets its source's mode, and an existing one keeps its own.
// The caller runs `make`, sends the content, runs `finish`, and runs `restore` even after a failure.
import { FileService, FileType } from "@guestwire/protocol";
import { hasCode } from "../../error.ts";
import { sendChange } from "../../files/changes.ts";
import { randomId } from "../../random-id.ts";
import { type Call, type CopyJob, type Entry, OWNER_MAY_WRITE, RESTORE_MODES_MS } from "./job.ts";

export class GuestFolders {
  /**
   * The folders that already existed. The value is the mode to restore, if the copy had to make the folder writable.
   */
  readonly #existing = new Map<Entry, number | undefined>();

  constructor(
    private readonly job: CopyJob,
    private readonly destination: string,
    /** The folders, grouped by depth, starting with the top. */
    private readonly levels: Entry[][],
  ) {}

  /** Creates the folders. Each is writable by its owner until `finish` sets its final mode. */
  async make(): Promise<void> {
    const { job } = this;
    for (const level of this.levels) {
      await job.eachGroup(level, async (group) => {
        const calls = (entries: Entry[], createParents: boolean): Call[] =>
          entries.map((entry) => ({
            case: "makeDirectory",
            value: { ...this.#at(entry), mode: entry.mode | 0o700, createParents },
          }));
        const results = await job.batch(calls(group, false), group[0]?.path === "" ? ["EEXIST", "ENOENT"] : ["EEXIST"]);
        const failed = group.filter((_, index) => results[index]?.case === "failure");
        if (failed.length === 0) return;
        // Retry as `mkdir -p`, which creates the top's parents, and fails only if a non-folder is in the way.
        await job.batch(calls(failed, true));
        for (const [index, result] of results.entries())
          if (result.case === "failure" && result.value.detail?.errno === "EEXIST")
            await this.#enter(group[index] as Entry);
      });
    }
  }

  /** Sets final modes and times, deepest folders first. It comes last because filling a folder changes its time. */
  async finish(): Promise<void> {
    const { job } = this;
    for (const level of [...this.levels].reverse()) {
      // When "dir/." is copied into a folder, that folder keeps its own time and mode.
      const own = level.filter(({ path }) => path !== "" || !this.destination.endsWith("/."));
      await job.eachGroup(own, async (group) => {
        const calls = group.map((entry): Call => {
          const mode = this.#existing.has(entry) ? undefined : entry.mode;
          return { case: "setAttributes", value: { ...this.#at(entry), mode, modifiedAt: entry.modifiedAt } };
        });
        // EPERM is ignored, because only a folder's owner may set its time.
        await job.batch(calls, ["EPERM"]);
      });
      job.advance(level.length, 0);
    }
  }

  /** Restores the modes that `make` changed. It also runs after a failure, so it ignores the job's signal. */
  async restore(): Promise<void> {
    for (const [entry, mode] of [...this.#existing].reverse())
      if (mode !== undefined) await this.#setMode(entry, mode, AbortSignal.timeout(RESTORE_MODES_MS));
  }

  /**
   * Records an existing folder, and makes it writable if both it and its source are read-only, as after an earlier
   * copy.
   */
  async #enter(entry: Entry): Promise<void> {
    const { job } = this;
    this.#existing.set(entry, undefined);
    if (entry.mode & OWNER_MAY_WRITE) return;
    const { file } = await job.channel.call(FileService.method.stat, job.inGuest(this.destination + entry.path), {
      signal: job.signal,
    });
    if (file?.type !== FileType.DIRECTORY || file.mode & OWNER_MAY_WRITE) return;
    this.#existing.set(entry, file.mode);
    await this.#setMode(entry, file.mode | OWNER_MAY_WRITE, job.signal);
  }

  async #setMode(entry: Entry, mode: number, signal: AbortSignal): Promise<void> {
    const request = { ...this.#at(entry), mode };
    await sendChange(this.job.channel, { signal }, (instanceId, options) =>
      this.job.channel.call(FileService.method.setAttributes, { ...request, instanceId }, options),
    ).catch((error) => {
      // Only the owner may change a mode, so another user's folder is left unchanged.
      if (!hasCode(error, "PERMISSION_DENIED")) throw error;
    });
  }

  #at({ path }: Entry) {
    return { ...this.job.inGuest(this.destination + path), id: randomId() };
  }
}
