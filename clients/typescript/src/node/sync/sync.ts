import type { SyncResult } from "../../api/sync.ts";
import { invalid } from "../../error.ts";
import type { SyncRequest } from "../../host.ts";
import { runPass } from "./pass.ts";
import { Report } from "./report.ts";

/** A file that changes while it is read gets this many tries. */
const MAX_PASSES = 3;

export async function sync(request: SyncRequest): Promise<SyncResult> {
  checkRequest(request);
  const report = new Report();
  for (let passes = 1; ; passes++) {
    const changing = await runPass(request, report);
    if (!changing) return report.result;
    if (passes === MAX_PASSES) throw changing;
  }
}

export function checkRequest({ channel, source, destination }: SyncRequest): void {
  for (const [field, path] of Object.entries({ source, destination })) {
    if (path === "") throw invalid(field, 'is empty: give a path, such as "."');
    if (path.includes("\0")) throw invalid(field, "holds a NUL");
  }
  channel.need("files.sync");
}
