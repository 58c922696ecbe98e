import { setImmediate } from "node:timers/promises";
import type { Executions } from "../execs/executions.ts";
import type { StreamName } from "../execs/redaction.ts";
import { BLOCK_BYTES } from "./limits.ts";

/** The bytes that are stored now, of one stream or of both, with a line in place of each part that is missing. */
export async function* logBytes(executions: Executions, id: string, only?: StreamName): AsyncGenerator<Uint8Array> {
  const { logs } = executions;
  const { number, record } = executions.get(id);
  const end = logs.state(number).sequence;
  const missing = (count: number): Buffer => mark(`${count} bytes of output are no longer kept`);
  for (let at = 0; at < end; await setImmediate()) {
    // This throws if the execution was deleted meanwhile, which aborts the download.
    executions.get(id);
    const chunks = logs.range(number, at, end, BLOCK_BYTES);
    if (chunks.length === 0) {
      yield missing(end - at);
      break;
    }
    const parts: Buffer[] = [];
    for (const { stream, bytes, cursor } of chunks) {
      if (cursor - bytes.length > at) parts.push(missing(cursor - bytes.length - at));
      if (stream === (only ?? stream)) parts.push(bytes);
      at = cursor;
    }
    yield Buffer.concat(parts);
  }
  if (record.status === "interrupted") yield mark("any further output was lost");
}

function mark(text: string): Buffer {
  return Buffer.from(`\n[guestwire: ${text}]\n`);
}
