// `files.keepInSync`: runs a full pass after each change of the source, but only while the caller awaits a result.
import type { SyncResult } from "../../api/sync.ts";
import { hasCode, invalid } from "../../error.ts";
import type { SyncRequest } from "../../host.ts";
import { Deferred, sleep, within } from "../../waiting.ts";
import { GuestWatch, HostWatch, type Listener } from "./changes.ts";
import { runPass } from "./pass.ts";
import { Report } from "./report.ts";
import { checkRequest } from "./sync.ts";

/**
 * A pass starts once nothing has changed for this long, or after `MAX_DELAY_MS`, so a burst of changes costs one pass.
 */
const QUIET_MS = 50;
const MAX_DELAY_MS = 500;

/** Yields the first result, and then each result that changed something. It ends only by throwing, as on an abort. */
export async function* syncAtEachChange(request: SyncRequest): AsyncGenerator<SyncResult> {
  const { direction, dryRun, signal } = request.options;
  if (dryRun) throw invalid("dryRun", "cannot be used to keep a tree in sync");
  checkRequest(request);
  if (direction === "out") request.channel.need("files.watch");
  const changes = new Changes();
  const watch = direction === "out" ? new GuestWatch(request, changes) : new HostWatch(request.source, changes);
  try {
    for (let isFirst = true; ; isFirst = false) {
      const report = new Report();
      const changing = await watch
        .during((observer) => runPass(request, report, observer))
        .catch(async (error) => {
          // The source is missing. A build may remove its output folder and create it again, so keep trying.
          if (isFirst || !hasCode(error, "NOT_FOUND")) throw error;
          await sleep(MAX_DELAY_MS, signal);
          return error;
        });
      if (changing) changes.changed();
      const { result } = report;
      if (isFirst || result.sent.length + result.updated.length + result.deleted.length > 0) yield result;
      await changes.next(signal);
    }
  } finally {
    await watch.close();
  }
}

class Changes implements Listener {
  #noticed = new Deferred<void>();
  #lastAt = 0;
  #failure: unknown;

  changed(): void {
    this.#lastAt = performance.now();
    this.#noticed.resolve();
  }

  failed(error: unknown): void {
    this.#failure ??= error;
    this.#noticed.resolve();
  }

  /** Waits until there has been a change since the previous call, and then until the changes have paused. */
  async next(signal: AbortSignal | undefined): Promise<void> {
    await within(Infinity, this.#noticed.promise, signal);
    const latest = performance.now() + MAX_DELAY_MS;
    const leftMs = (): number => Math.min(this.#lastAt + QUIET_MS, latest) - performance.now();
    while (leftMs() > 0) await sleep(leftMs(), signal);
    if (this.#failure) throw this.#failure;
    this.#noticed = new Deferred();
  }
}
