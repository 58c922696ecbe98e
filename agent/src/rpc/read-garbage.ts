// node:http2 reads each 64 KiB of a connection into new memory, and V8 lets 32 MiB of such buffers die before it looks
// for them. A young collection takes a fraction of a millisecond, so fast input asks for one sooner.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const COLLECT_AFTER_BYTES = 4 * 1024 * 1024;

let uncollectedBytes = 0;
let collect: ((options: { type: "minor" }) => void) | undefined;

export function noteReadBytes(bytes: number): void {
  uncollectedBytes += bytes;
  if (uncollectedBytes < COLLECT_AFTER_BYTES) return;
  uncollectedBytes = 0;
  collect ??= exposeCollector();
  collect({ type: "minor" });
}

function exposeCollector(): NonNullable<typeof collect> {
  setFlagsFromString("--expose-gc");
  const exposed = runInNewContext("gc");
  // Node's cached bytecode for its own modules is good only under the flags that it started with.
  setFlagsFromString("--no-expose-gc");
  return exposed;
}
