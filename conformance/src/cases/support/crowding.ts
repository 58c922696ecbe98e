import type { LimitValues } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { fourAtATime, range } from "./programs.ts";

/** Ends the case as unsupported if it would take too long to fill `max_finished`. */
export function needFewRecords(t: Context): LimitValues {
  const { maxFinished } = t.limits;
  if (maxFinished > 1024) t.unsupported(`max_finished is ${maxFinished}, and the suite fills 1,024 at most`);
  return t.limits;
}

/**
 * Runs more commands than the backend keeps records of, and returns their ids, oldest first. They are started with no
 * id, so none of their endings is owed to anyone.
 */
export async function crowdOut(t: Context): Promise<string[]> {
  const ids: string[] = [];
  await fourAtATime(range(1, t.limits.maxFinished + 8), async () => {
    ids.push((await t.process.exec({ command: "true" })).record?.id ?? "");
  });
  return ids;
}
