import { type Event, type EventSchema, OutputStream } from "@guestwire/protocol";
import type { PartialMessage } from "@guestwire/transport/calls";
import type { OutputChunk } from "../api/records.ts";
import { outputChunk } from "../convert/records.ts";
import type { StreamReader } from "../wire/streams.ts";

export interface EventSink {
  output(chunk: OutputChunk): void;
  /** Receives every event that is not output. */
  event(kind: Exclude<Event["kind"], { case: "output" }>): void;
}

/**
 * Passes a stream's events on. It passes output on even before its message is whole. A stream can resume at any byte,
 * so a link that is too slow or is cut too often to carry a whole message still makes progress.
 */
export class EventReader implements StreamReader<typeof EventSchema> {
  /** Whether any event has been read, and whether the `end` event has. */
  began = false;
  ended = false;
  /** How much of the next message's output has been passed on. */
  #passedBytes = 0;

  constructor(private readonly sink: EventSink) {}

  message({ kind }: Event): boolean {
    this.began = true;
    this.ended = kind.case === "end";
    if (kind.case === "output") {
      const chunk = outputChunk(kind.value);
      this.sink.output(this.#passedBytes > 0 ? { ...chunk, bytes: chunk.bytes.subarray(this.#passedBytes) } : chunk);
    } else {
      this.sink.event(kind);
    }
    this.#passedBytes = 0;
    return this.ended;
  }

  partial(message: PartialMessage): void {
    const header = readOutputHeader(message);
    if (!header) return;
    const bytes = message.bytes.subarray(header.dataStart + this.#passedBytes);
    if (bytes.length === 0) return;
    this.#passedBytes += bytes.length;
    this.sink.output({ stream: header.stream, bytes, cursor: header.cursor - (message.length - message.bytes.length) });
  }
}

/**
 * Parses the start of an `Event { output { stream, cursor, data } }` whose fields come in that order. For any other
 * encoding it gives undefined, and the message is handled once it is whole.
 */
function readOutputHeader({
  bytes,
  length,
}: PartialMessage): { stream: OutputChunk["stream"]; cursor: number; dataStart: number } | undefined {
  let at = 0;
  const field = (tag: number): number => {
    if (bytes[at++] !== tag) return Number.NaN;
    for (let value = 0, scale = 1; at < bytes.length && scale < 2 ** 56; scale *= 128) {
      const byte = bytes[at++] as number;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    return Number.NaN;
  };
  if (field(0x12) + at !== length) return undefined;
  const stream = field(0x08);
  const cursor = field(0x10);
  if (field(0x1a) + at !== length || !Number.isSafeInteger(cursor)) return undefined;
  if (stream === OutputStream.STDOUT) return { stream: "stdout", cursor, dataStart: at };
  return stream === OutputStream.STDERR ? { stream: "stderr", cursor, dataStart: at } : undefined;
}
