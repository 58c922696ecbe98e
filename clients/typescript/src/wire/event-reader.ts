import { type Event, EventSchema, OutputStream } from "@guestwire/protocol";
import type { OutputChunk } from "../api/records.ts";
import { outputChunk } from "../convert/records.ts";
import { brokenReply } from "../error.ts";
import { ByteQueue } from "./byte-queue.ts";
import { decode, ENVELOPE_BYTES, MAX_RECORD_BYTES } from "./codec.ts";
import { LinkError } from "./link.ts";
import { errorOfStreamEnd, MAX_ERROR_BYTES } from "./rpc-error.ts";

const END_OF_STREAM = 2;
// The longest that the fields before an Output's data can be.
const OUTPUT_HEADER_BYTES = 32;

export interface EventSink {
  output(chunk: OutputChunk): void;
  /** Every other kind. */
  event(kind: Exclude<Event["kind"], { case: "output" }>): void;
}

/**
 * Reads a Connect stream of events. Output is passed on as views of the bytes that arrive, even before its
 * message is whole: a cursor may stop anywhere, so a stream that is cut inside a message resumes from there.
 */
export class EventReader {
  /** The `end` event has been read. */
  ended = false;
  readonly #sink: EventSink;
  readonly #queue = new ByteQueue();
  #message: { flags: number; length: number; examined: boolean } | undefined;
  #output: { stream: OutputChunk["stream"]; cursor: number; left: number } | undefined;

  constructor(sink: EventSink) {
    this.#sink = sink;
  }

  /** Throws the error that the stream ends with, or that it earns. */
  push(bytes: Uint8Array): void {
    this.#queue.push(bytes);
    while (!this.ended && this.#step());
  }

  #step(): boolean {
    const queue = this.#queue;
    if (this.#output) {
      if (queue.length === 0) return false;
      const output = this.#output;
      const bytes = queue.takeSome(output.left);
      output.left -= bytes.length;
      if (output.left === 0) this.#output = undefined;
      this.#sink.output({ stream: output.stream, bytes, cursor: output.cursor - output.left });
      return true;
    }
    if (!this.#message) {
      if (queue.length < ENVELOPE_BYTES) return false;
      this.#message = { ...readEnvelope(queue.take(ENVELOPE_BYTES)), examined: false };
    }
    const message = this.#message;
    if (message.flags === 0 && !message.examined) {
      const wanted = Math.min(message.length, OUTPUT_HEADER_BYTES);
      if (queue.length < wanted) return false;
      message.examined = true;
      const header = readOutputHeader(queue.peek(wanted), message.length);
      if (header) {
        queue.skip(message.length - header.left);
        this.#output = header;
        this.#message = undefined;
        return true;
      }
    }
    if (queue.length < message.length) return false;
    this.#message = undefined;
    this.#deliver(message.flags, queue.take(message.length));
    return true;
  }

  #deliver(flags: number, bytes: Uint8Array): void {
    if (flags === END_OF_STREAM) throw errorOfStreamEnd(bytes) ?? endedEarly();
    const { kind } = decode(EventSchema, bytes);
    this.ended = kind.case === "end";
    if (kind.case === "output") this.#sink.output(outputChunk(kind.value));
    else this.#sink.event(kind);
  }
}

export function endedEarly(): LinkError {
  return new LinkError("the stream ended before the execution did");
}

export function readEnvelope(bytes: Uint8Array): { flags: number; length: number } {
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  const flags = view.getUint8(0);
  const length = view.getUint32(1);
  if (flags !== 0 && flags !== END_OF_STREAM) throw brokenReply(`it sent a message with flags ${flags}`);
  const max = flags === 0 ? MAX_RECORD_BYTES : MAX_ERROR_BYTES;
  if (length > max) throw brokenReply(`it sent a message of ${length} bytes, and the limit is ${max}`);
  return { flags, length };
}

/** Knows `Event { output { stream, cursor, data } }` in field order. Any other spelling takes the general way. */
function readOutputHeader(
  bytes: Uint8Array,
  messageLength: number,
): { stream: OutputChunk["stream"]; cursor: number; left: number } | undefined {
  let at = 0;
  const field = (tag: number): number => {
    if (bytes[at++] !== tag) return Number.NaN;
    for (let value = 0, scale = 1; at < bytes.length; scale *= 128) {
      const byte = bytes[at++] as number;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    return Number.NaN;
  };
  if (field(0x12) + at !== messageLength) return undefined;
  const stream = field(0x08);
  const cursor = field(0x10);
  const left = field(0x1a);
  if (left + at !== messageLength || left === 0 || !Number.isSafeInteger(cursor)) return undefined;
  if (stream === OutputStream.STDOUT) return { stream: "stdout", cursor, left };
  return stream === OutputStream.STDERR ? { stream: "stderr", cursor, left } : undefined;
}
