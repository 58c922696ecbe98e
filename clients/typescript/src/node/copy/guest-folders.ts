// The folders of a copy into the guest. A new one gets its source's mode, and one that is there keeps its own.
import { FileService, FileType } from "@guestwire/protocol";
import { hasCode } from "../../error.ts";
import { sendChange } from "../../files/changes.ts";
import { randomId } from "../../random-id.ts";
import { type Call, type CopyJob, type Entry, OWNER_MAY_WRITE } from "./job.ts";

const RESTORE_MS = 30_000;

export class GuestFolders {
  /** Those that were there, each with the mode to give back if it was made writable for the copy. */
  readonly #existing = new Map<Entry, number | undefined>();

  constructor(
    private readonly job: CopyJob,
    private readonly destination: string,
    /** By depth. */
    private readonly levels: Entry[][],
  ) {}

  /** A folder stays open to its owner until it is full. */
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
        // This makes the top's parents, and fails where something other than a folder is in the way.
        await job.batch(calls(failed, true));
        for (const [index, result] of results.entries())
          if (result.case === "failure" && result.value.detail?.errno === "EEXIST")
            await this.#enter(group[index] as Entry);
      });
    }
  }

  /** Innermost first, since filling a folder changes its time and needs the right to write. */
  async finish(): Promise<void> {
    const { job } = this;
    for (const level of [...this.levels].reverse()) {
      // The folder that "dir/." is copied into keeps its own time too.
      const own = level.filter(({ path }) => path !== "" || !this.destination.endsWith("/."));
      await job.eachGroup(own, async (group) => {
        const calls = group.map((entry): Call => {
          const mode = this.#existing.has(entry) ? undefined : entry.mode;
          return { case: "setAttributes", value: { ...this.#at(entry), mode, modifiedAt: entry.modifiedAt } };
        });
        // Only its owner may set a folder's time.
        await job.batch(calls, ["EPERM"]);
      });
      job.advance(level.length, 0);
    }
  }

  /** Makes read-only again what `make` made writable. It also follows a failure, so it does not heed the job's signal. */
  async restore(): Promise<void> {
    for (const [entry, mode] of [...this.#existing].reverse())
      if (mode !== undefined) await this.#setMode(entry, mode, AbortSignal.timeout(RESTORE_MS));
  }

  /** A folder that is read-only as its source is, as an earlier copy leaves it, is writable for this one. */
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
      // Another user's folder stays as it is.
      if (!hasCode(error, "PERMISSION_DENIED")) throw error;
    });
  }

  #at({ path }: Entry) {
    return { ...this.job.inGuest(this.destination + path), id: randomId() };
  }
}
