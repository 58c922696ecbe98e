// Runs a Batch: checks its limits, charges its memory, and bounds how many of its calls run at once.
import {
  type BatchCall,
  MAX_BATCH_CALLS,
  MAX_DIRECTORY_PAGE,
  MAX_READ_BYTES,
  toErrorDetail,
} from "@guestwire/protocol";
import { Fault, invalid } from "../fault.ts";
import type { Budget } from "../memory/budget.ts";
import type { BatchResult } from "./batch-fast-path.ts";
import { MAX_LISTING_BYTES } from "./listings.ts";
import { DEFAULT_ANSWER_BYTES } from "./read.ts";

/** How many of a batch's calls run concurrently. */
const BATCH_WIDTH = 8;
/** The most that one result takes on the wire, not counting a file's content or a directory's entries. */
const RESULT_WIRE_BYTES = 900;
/** The space in an answer that is always left for directory entries, however much the batch's Reads take. */
const MIN_LISTING_BYTES = 32 * 1024;
/** The memory for one result or one directory entry, not counting its names. */
const RESULT_BYTES = 1024;

interface BatchWork {
  /** Throws if the batch as a whole must be refused. */
  begin(): void;
  /** Makes the calls that qualify for the fast path, and sets their results. */
  fastPath(results: BatchResult[]): Promise<void>;
  /** Makes one call. `allowance` is how many more bytes of directory entries the answer may hold. */
  alone(call: BatchCall, allowance: { bytes: number }): Promise<BatchResult>;
}

export async function runBatch(calls: BatchCall[], budget: Budget, work: BatchWork): Promise<BatchResult[]> {
  const contentBytes = checkBatch(calls);
  work.begin();
  let heldBytes = contentBytes + calls.length * RESULT_BYTES;
  budget.admit(heldBytes, "this batch");
  budget.add(heldBytes);
  const leftBytes = DEFAULT_ANSWER_BYTES - calls.length * RESULT_WIRE_BYTES - contentBytes;
  const allowance = { bytes: Math.min(MAX_LISTING_BYTES, Math.max(MIN_LISTING_BYTES, leftBytes)) };
  const results: BatchResult[] = [];
  const waiting = calls.entries();
  const takeCalls = async (): Promise<void> => {
    for (const [index, call] of waiting) {
      if (results[index]) continue;
      const result = await work.alone(call, allowance).catch(toFailure);
      results[index] = result;
      // The listing has just released its own charge for this page, so there is no need to ask the budget.
      const pageBytes =
        result.kind?.case === "listDirectory" ? (result.kind.value.entries?.length ?? 0) * RESULT_BYTES : 0;
      heldBytes += pageBytes;
      budget.add(pageBytes);
    }
  };
  try {
    await work.fastPath(results);
    const outcomes = await Promise.allSettled(Array.from({ length: BATCH_WIDTH }, takeCalls));
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  } finally {
    budget.add(-heldBytes);
  }
  return results;
}

/** Checks a batch's limits, and returns the most bytes of file content that its answer can hold. */
function checkBatch(calls: BatchCall[]): number {
  let bytes = 0;
  let entries = 0;
  for (const { kind } of calls) {
    if (kind.case === "read") bytes += Number(kind.value.length ?? Infinity);
    if (kind.case === "listDirectory") entries += kind.value.pageSize || Infinity;
  }
  if (calls.length > MAX_BATCH_CALLS) throw invalid("calls", `has ${calls.length}: give at most ${MAX_BATCH_CALLS}`);
  if (bytes > MAX_READ_BYTES)
    throw invalid("length", `must be set in each Read, and add up to at most ${MAX_READ_BYTES}`);
  if (entries > MAX_DIRECTORY_PAGE)
    throw invalid("page_size", `must be set in each ListDirectory, and add up to at most ${MAX_DIRECTORY_PAGE}`);
  return bytes;
}

export function toFailure(error: unknown): BatchResult {
  if (!(error instanceof Fault)) throw error;
  return {
    kind: { case: "failure", value: { message: error.message, detail: toErrorDetail(error.code, error.facts) } },
  };
}
