// One pass of a sync. It finds the top of the source and of the destination, plans the changes, and applies them.
//
// A source file that vanishes during the pass is skipped. A file that changes while it is read is skipped too, and its
// error is returned so that the caller can run another pass.
import { basename, dirname, posix } from "node:path";
import { hasCode, invalid, VMError } from "../../error.ts";
import type { SyncRequest } from "../../host.ts";
import { sendEntries } from "../copy/copy-in.ts";
import { fetchEntries } from "../copy/copy-out.ts";
import { CopyJob, RESTORE_MODES_MS, toName, toText } from "../copy/job.ts";
import { fromHostError } from "../host-error.ts";
import { apply } from "./apply.ts";
import { GuestSide } from "./guest-side.ts";
import { HostSide } from "./host-side.ts";
import type { Item } from "./listing.ts";
import { missing, Planner, type WalkObserver } from "./plan.ts";
import type { Report } from "./report.ts";
import { GONE, type Side } from "./side.ts";

const PARENT_MODE = 0o755;

/**
 * Runs a pass and adds its changes to `report`. Resolves with the error of a file that changed during its read, if any.
 */
export async function runPass(request: SyncRequest, report: Report, observer: WalkObserver = {}): Promise<unknown> {
  const { channel, options } = request;
  const { user, signal } = options;
  const inward = options.direction !== "out";
  const sideAt = (top: string, isHost: boolean, job: CopyJob): Side =>
    isHost ? new HostSide(top, job.signal) : new GuestSide(top, job);
  let changing: unknown;
  await CopyJob.run(channel, { user, signal }, async (job) => {
    const source = sideAt(toName(request.source), inward, job);
    let from = await source.statTop(true);
    if (from?.type === "file" && observer.readingFile) {
      observer.readingFile();
      // Stat the file again, since it may have changed just before the observer began to watch it.
      from = await source.statTop(true);
    }
    if (!from) throw missing(source);
    if (from.type !== "folder" && from.type !== "file")
      throw invalid("source", `${JSON.stringify(request.source)} is neither a file nor a folder`);
    const fileName = from.type === "file" ? (inward ? basename : posix.basename)(source.top) : undefined;
    const [destination, to] = await findDestination(request, fileName, (top) => sideAt(top, !inward, job));
    const plan = await new Planner(source, destination, options, job.signal, observer).plan(from, to);

    const dropped = new Set<string>();
    job.canSkip = ({ path }, error) => {
      const fault = fromHostError(error);
      const errno = fault instanceof VMError ? (fault.detail.errno ?? "") : "";
      // Only the host's errors need converting, so `fault !== error` means that this one came from the host.
      const isFromSource = (fault !== error) === inward;
      if (hasCode(fault, "INTERRUPTED") || (isFromSource && errno === "EISDIR")) changing ??= fault;
      else if (!isFromSource || !GONE.includes(errno)) return false;
      dropped.add(path);
      return true;
    };
    if (!options.dryRun) {
      if (fileName && !to) {
        const parent = sideAt((inward ? posix.dirname : dirname)(destination.top), !inward, job);
        if (!(await parent.statTop(true))) await parent.makeFolders([{ path: "", mode: PARENT_MODE }]);
      }
      await apply(plan, {
        destination,
        sendContent: () => (inward ? sendEntries : fetchEntries)(job, plan, source.top, destination.top),
        async cleanUp(work) {
          await CopyJob.run(channel, { user, signal: AbortSignal.timeout(RESTORE_MODES_MS) }, async (last) => {
            await work(sideAt(destination.top, !inward, last));
            return { skipped: [] };
          });
        },
      });
    }
    report.add(plan, dropped, fileName);
    return { skipped: [] };
  });
  return changing;
}

/**
 * Returns the destination and the entry that is there now. `fileName` is set if the source is a single file. It comes
 * from the caller, never from the guest.
 */
async function findDestination(
  { destination }: SyncRequest,
  fileName: string | undefined,
  sideAt: (top: string) => Side,
): Promise<[Side, Item | undefined]> {
  let side = sideAt(toName(destination).replace(/(?<=[^/])\/+$/, ""));
  let found = await side.statTop(true);
  if (fileName !== undefined) {
    if (found?.type === "folder" || destination.endsWith("/")) side = sideAt(`${side.top}/${fileName}`);
    found = await side.statTop(false);
  }
  const fits = fileName === undefined ? ["folder"] : ["file", "link"];
  if (!found || fits.includes(found.type)) return [side, found];
  const path = toText(side.top);
  const message = `${side.isHost ? "on the host: " : ""}${JSON.stringify(path)} is in the way of a ${fits[0]}: remove it`;
  throw new VMError("ALREADY_EXISTS", message, { errno: "EEXIST", path });
}
