// The answer to an Exec is one message, so after a cut it starts again from its first byte. On a link that is cut more
// often than it can carry that message, the answer would never arrive. The same output is also in the execution's log,
// which ReadOutput gives in pages from a cursor. This file rebuilds the answer from those pages.
import { create } from "@bufbuild/protobuf";
import {
  type ExecResponse,
  ExecResponseSchema,
  type Execution,
  OutputStream,
  ProcessService,
} from "@guestwire/protocol";
import { join } from "./convert/bytes.ts";
import { isFinal, toRecord } from "./convert/records.ts";
import type { Start } from "./starts.ts";
import type { Channel } from "./wire/channel.ts";

const PAGE_BYTES = 256 * 1024;

/**
 * Gives undefined if the log cannot stand in for the answer, and the caller must then repeat the Exec. Call it only after
 * an answer has begun to arrive, since nothing else shows that the id belongs to this command.
 */
export async function readResultInPages(
  channel: Channel,
  { id, instanceId }: Start,
  maxOutputBytes: number,
  signal: AbortSignal | undefined,
): Promise<ExecResponse | undefined> {
  if (!channel.has("records")) return undefined;
  const stdout: Uint8Array[] = [];
  const stderr: Uint8Array[] = [];
  let firstFinishedAt: string | null | undefined;
  for (let cursor = 0; ; ) {
    const request = { id, instanceId, cursor: BigInt(cursor), maxBytes: PAGE_BYTES, waitMs: 0 };
    const page = await channel.call(ProcessService.method.readOutput, request, { signal });
    const record = toRecord(page.record);
    // Children that were left running may have added to the log since the Exec ended, and that is no part of its
    // result. The backend set `acknowledged` to the end of the result when it answered (rule 8.21).
    const end = record.outputLeftOpen ? record.acknowledged : record.outputBytes;
    if (cursor === 0) firstFinishedAt = record.finishedAt;
    // After a restore from a snapshot the program may end a second time, with other output.
    const sameRun = isFinal(record) && record.finishedAt === firstFinishedAt;
    // Past the limit, only the answer says which bytes of each stream were left out.
    if (!sameRun || end > maxOutputBytes || end < Math.max(cursor, record.exitCursor ?? 0)) return undefined;

    const pageStart = cursor;
    const pieces = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
    for (const { stream, data, cursor: after } of page.output) {
      if (cursor === end || Number(after) !== cursor + data.length) break;
      const wanted = data.subarray(0, end - cursor);
      pieces[stream === OutputStream.STDOUT ? "stdout" : "stderr"].push(wanted);
      cursor += wanted.length;
    }
    stdout.push(join(pieces.stdout));
    stderr.push(join(pieces.stderr));
    if (cursor === end) {
      const answered = { ...(page.record as Execution), outputBytes: BigInt(end) };
      return create(ExecResponseSchema, { record: answered, stdout: join(stdout), stderr: join(stderr) });
    }
    // The log has a gap here.
    if (cursor === pageStart) return undefined;
  }
}
