import { MESSAGE_HEADER_BYTES } from "./envelope.ts";
import { brokenAnswer } from "./failures.ts";

const SHARED_BUFFER_BYTES = 16 * 1024;

/** The start of a message that has not fully arrived, and its full length. `bytes` is not overwritten later. */
export interface PartialMessage {
  bytes: Uint8Array;
  length: number;
}

/**
 * A buffer of consecutive messages. Complete ones lie from `start` to `whole`, and an incomplete one from there to
 * `filled`.
 */
interface Run {
  readonly bytes: Uint8Array;
  start: number;
  whole: number;
  filled: number;
}

/**
 * Splits the bytes of an answer into messages, and copies each byte once. Small messages that have to wait share a
 * buffer. So however a backend fragments its answer, the queue takes little more memory than the bytes that it holds.
 */
export class MessageQueue {
  /** How many messages have been taken. */
  taken = 0;
  /** The size of the whole messages that are waiting. */
  waitingBytes = 0;
  readonly #runs: Run[] = [];
  readonly #envelope = new Uint8Array(MESSAGE_HEADER_BYTES);
  #envelopeBytes = 0;
  #missingBytes = 0;

  constructor(private readonly maxMessageBytes: number) {}

  get insideMessage(): boolean {
    return this.#envelopeBytes > 0 || this.#missingBytes > 0;
  }

  /** The next message, if a part of it has arrived. */
  get partial(): PartialMessage | undefined {
    const run = this.#runs[0];
    if (!run || this.waitingBytes > 0 || run.bytes[run.start] !== 0) return undefined;
    const bytes = run.bytes.subarray(run.start + MESSAGE_HEADER_BYTES, run.filled);
    return { bytes, length: bytes.length + this.#missingBytes };
  }

  /** Throws for a message that is too long, or whose flags are neither 0 nor `otherFlags`. */
  push(bytes: Uint8Array, otherFlags = 0): void {
    for (let at = 0; at < bytes.length; ) {
      if (this.#missingBytes === 0) {
        this.#envelope[this.#envelopeBytes++] = bytes[at++] as number;
        if (this.#envelopeBytes === MESSAGE_HEADER_BYTES) this.#begin(otherFlags);
        continue;
      }
      const part = bytes.subarray(at, at + this.#missingBytes);
      at += part.length;
      this.#append(part);
    }
  }

  /** The next whole message, with its envelope. */
  take(): Uint8Array | undefined {
    const run = this.#runs[0];
    if (!run || this.waitingBytes === 0) return undefined;
    const size = MESSAGE_HEADER_BYTES + lengthAt(run.bytes, run.start);
    const message = run.bytes.subarray(run.start, run.start + size);
    run.start += size;
    if (run.start === run.filled) this.#runs.shift();
    this.waitingBytes -= size;
    this.taken++;
    return message;
  }

  #begin(otherFlags: number): void {
    const flags = this.#envelope[0];
    const length = lengthAt(this.#envelope, 0);
    if (flags !== 0 && flags !== otherFlags) throw brokenAnswer(`it sent a message with flags ${flags}`);
    if (length > this.maxMessageBytes) {
      throw brokenAnswer(`it sent a message of ${length} bytes, which is over the limit of ${this.maxMessageBytes}`);
    }
    const size = MESSAGE_HEADER_BYTES + length;
    const last = this.#runs.at(-1);
    if (!last || last.filled + size > last.bytes.length) {
      const bytes = allocate(last && size < SHARED_BUFFER_BYTES / 4 ? SHARED_BUFFER_BYTES : size);
      this.#runs.push({ bytes, start: 0, whole: 0, filled: 0 });
    }
    this.#envelopeBytes = 0;
    this.#missingBytes = size;
    this.#append(this.#envelope);
  }

  #append(part: Uint8Array): void {
    const run = this.#runs.at(-1) as Run;
    run.bytes.set(part, run.filled);
    run.filled += part.length;
    this.#missingBytes -= part.length;
    if (this.#missingBytes > 0) return;
    this.waitingBytes += run.filled - run.whole;
    run.whole = run.filled;
  }
}

function lengthAt(bytes: Uint8Array, start: number): number {
  let length = 0;
  for (let at = start + 1; at < start + MESSAGE_HEADER_BYTES; at++) length = length * 256 + (bytes[at] as number);
  return length;
}

/** On Node, a large buffer is allocated without zero-filling, which would cost as much as the copy that follows. */
function allocate(size: number): Uint8Array {
  const unfilled = size > SHARED_BUFFER_BYTES && globalThis.Buffer?.allocUnsafeSlow(size);
  return unfilled ? new Uint8Array(unfilled.buffer) : new Uint8Array(size);
}
