// What an open call holds whatever its messages are, and which calls go first when memory is short.
import { SMALL_FRAME_BYTES } from "./event-sender.ts";
import type { MeterOptions } from "./metering/meter.ts";
import { BASE64_PIECE_BYTES } from "./pieced-answer.ts";
import type { Route } from "./route.ts";

const KiB = 1024;
/** Node's stream, our objects for the call, and a small answer. */
const FAST_CALL_BYTES = 12 * KiB;
/** The same with Connect's objects. */
const GENERAL_CALL_BYTES = 56 * KiB;
const HEADER_BYTES = 128;

/** The methods that free memory, end work or tell how things stand. Each is over at once, or ends what it waits for. */
const CONTROL = new Set([
  "Ack",
  "AbortWrite",
  "Cancel",
  "Check",
  "Confirm",
  "Get",
  "Info",
  "ReadOutput",
  "Release",
  "Resize",
  "Restored",
  "Shutdown",
  "Signal",
  "Stats",
]);

export function costOf(
  route: Route | undefined,
  path: "fast" | "general",
  rawHeaders: readonly string[],
): Pick<MeterOptions, "overheadBytes" | "priority"> {
  let overheadBytes = path === "fast" ? FAST_CALL_BYTES : GENERAL_CALL_BYTES;
  for (const text of rawHeaders) overheadBytes += HEADER_BYTES / 2 + 2 * text.length;
  if (route?.kind === "events") overheadBytes += SMALL_FRAME_BYTES;
  if (route?.kind === "stream") overheadBytes += (route.heldBytes ?? 0) + (path === "general" ? BASE64_PIECE_BYTES : 0);
  return { overheadBytes, priority: route && CONTROL.has(route.method.name) ? "control" : "ordinary" };
}
