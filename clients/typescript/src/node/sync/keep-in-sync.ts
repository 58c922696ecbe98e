// Runs a whole pass whenever the source has changed, and only while the caller waits for a result.
import type { SyncResult } from "../../api/sync.ts";
import { hasCode, invalid } from "../../error.ts";
import type { SyncRequest } from "../../host.ts";
import { Deferred, sleep, within } from "../../waiting.ts";
import { GuestWatch, HostWatch, type Listener } from "./changes.ts";
import { runPass } from "./pass.ts";
import { Report } from "./report.ts";
import { checkRequest } from "./sync.ts";

/** A pass begins once nothing has changed for this long, so that a burst of changes takes one. */
const QUIET_MS = 50;
const MAX_DELAY_MS = 500;

/** It ends only with an error, such as that of the request's signal. */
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
          // A build may remove its folder and make it anew.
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

  /** Waits for a change since it last resolved, and then for quiet. */
  async next(signal: AbortSignal | undefined): Promise<void> {
    await within(Infinity, this.#noticed.promise, signal);
    const latest = performance.now() + MAX_DELAY_MS;
    const leftMs = (): number => Math.min(this.#lastAt + QUIET_MS, latest) - performance.now();
    while (leftMs() > 0) await sleep(leftMs(), signal);
    if (this.#failure) throw this.#failure;
    this.#noticed = new Deferred();
  }
}
