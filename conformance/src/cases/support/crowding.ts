import type { LimitValues } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { fourAtATime, range } from "./programs.ts";

/** Ends the case as unsupported if it would take too long to fill `max_finished`. */
export function needSmallRecordLimit(t: Context): LimitValues {
  const { maxFinished } = t.limits;
  if (maxFinished > 1024) t.unsupported(`max_finished is ${maxFinished}, and the suite fills 1,024 at most`);
  return t.limits;
}

/**
 * Runs more commands than the backend keeps records of, and returns their ids, oldest first. The commands are started
 * without an id, so no caller can retry them and the backend is free to drop their records.
 */
export async function overflowRecords(t: Context): Promise<string[]> {
  const ids: string[] = [];
  await fourAtATime(range(1, t.limits.maxFinished + 8), async () => {
    ids.push((await t.process.exec({ command: "true" })).record?.id ?? "");
  });
  return ids;
}
