// Waits for a line of output that matches. A complete line counts at once. An incomplete one, such as a prompt, counts
// only after it has stopped growing, because its next bytes could make it stop matching.

import { setImmediate } from "node:timers/promises";
import type { Call } from "../call.ts";
import type { Execution } from "../engine/execution.ts";
import type { Budget } from "../memory/budget.ts";
import { LogSearch, type UnfinishedLine } from "./log-search.ts";
import type { Matcher } from "./matcher.ts";
import { hasEnded, Sleeper, settle } from "./program.ts";

/** How long a search runs before it yields to the event loop. */
const SLICE_MS = 4;
/** A line with no newline, such as a prompt, counts as a match once it has stayed unchanged for this long. */
const PAUSE_MS = 100;
/** It counts after this many checks even if it keeps growing, as a row of dots does. */
const MAX_PAUSES = 10;
/** Covers two incomplete lines, the pieces of the log that they are slices of, and the current piece. */
const SEARCH_BYTES = 128 * 1024;

export interface LineWait {
  matcher: Matcher;
  cursor: number;
  waitMs: number;
}

export interface LineOutcome {
  line: string | undefined;
  ended: boolean;
  cursor: number;
  unsearchedBytes: number;
}

export async function waitForLine(
  budget: Budget,
  execution: Execution,
  wait: LineWait,
  call: Call,
): Promise<LineOutcome> {
  execution.checkCursor(wait.cursor);
  const bytes = SEARCH_BYTES + wait.matcher.bytes;
  budget.admit(bytes, "a search of the output");
  budget.add(bytes);
  try {
    const search = new LogSearch(execution, wait.matcher, wait.cursor);
    const { line, ended = false } = await searchUntil(performance.now() + wait.waitMs, search, execution, call);
    return { line, ended, cursor: search.cursor, unsearchedBytes: search.unsearchedBytes };
  } finally {
    budget.add(-bytes);
  }
}

async function searchUntil(
  deadline: number,
  search: LogSearch,
  execution: Execution,
  call: Call,
): Promise<{ line?: string | undefined; ended?: boolean }> {
  const sleeper = new Sleeper(execution, call);
  const from = search.cursor;
  /**
   * Once the program has ended, the cursor at which the search ends. The program's children may go on printing forever.
   */
  let lastCursor: number | undefined;
  let candidate: UnfinishedLine | undefined;
  let pauses = 0;
  let nextCheck = Math.min(performance.now() + PAUSE_MS, deadline);
  while (!call.closed) {
    if (lastCursor === undefined && hasEnded(execution)) {
      await settle(execution, call);
      lastCursor = execution.logEnd;
    }
    const line = search.advance(performance.now() + SLICE_MS);
    if (line !== undefined) return { line };
    if (lastCursor !== undefined && search.hasReached(lastCursor)) {
      const last = search.matchUnfinished();
      return last ?? { ended: true };
    }
    const caughtUp = search.hasReached(execution.logEnd);
    if (performance.now() >= nextCheck) {
      const earlier = candidate;
      candidate = search.matchUnfinished();
      pauses = candidate ? pauses + 1 : 0;
      if (candidate && ((caughtUp && candidate.cursor === earlier?.cursor) || pauses > MAX_PAUSES)) return candidate;
      // The wait continues past its deadline for a line that is about to count, and until the search has made some
      // progress.
      if (!candidate && performance.now() >= deadline && (caughtUp || search.cursor > from)) break;
      nextCheck = Math.min(performance.now() + PAUSE_MS, candidate ? Infinity : deadline);
    }
    const hasNews = (): boolean => !search.hasReached(execution.logEnd) || hasEnded(execution);
    if (caughtUp) await sleeper.sleep(nextCheck - performance.now(), hasNews);
    else await setImmediate();
  }
  return {};
}
