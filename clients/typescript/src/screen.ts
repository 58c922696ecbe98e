import type { MessageInitShape } from "@bufbuild/protobuf";
import { type GetScreenRequestSchema, MAX_DRAWING_BYTES, ProcessService } from "@guestwire/protocol";
import type { OutputChunk } from "./api/records.ts";
import { brokenReply } from "./error.ts";
import { DEFAULT_HOLD_MS } from "./executions.ts";
import type { Channel } from "./wire/channel.ts";

/** Fetches a terminal's current screen, as one event that takes the place of all its output so far. */
export async function getScreen(
  channel: Channel,
  request: MessageInitShape<typeof GetScreenRequestSchema>,
  signal: AbortSignal | undefined,
): Promise<OutputChunk> {
  const call = { signal, holdMs: DEFAULT_HOLD_MS, dataBytes: MAX_DRAWING_BYTES };
  const { drawing, cols, rows, cursor } = await channel.call(ProcessService.method.getScreen, request, call);
  if (cursor > Number.MAX_SAFE_INTEGER) throw brokenReply(`its screen has the cursor ${cursor}`);
  return { stream: "stdout", bytes: drawing, cursor: Number(cursor), screen: { cols, rows } };
}
