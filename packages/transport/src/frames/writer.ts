import type { Writable } from "node:stream";
import type { FrameType } from "@guestwire/protocol";
import { BufferPool } from "../buffer-pool.ts";
import { FRAME_HEADER_BYTES, MAX_PAYLOAD_BYTES, writeFrameHeader } from "./format.ts";

const SMALL_BATCH_BYTES = 16 * 1024;
/** Batches are filled up to this. The room beyond it takes the one frame that may pass the mark, such as an END. */
const LARGE_BATCH_BYTES = MAX_PAYLOAD_BYTES;
const BUFFER_BYTES = LARGE_BATCH_BYTES + FRAME_HEADER_BYTES + MAX_PAYLOAD_BYTES;
/** A batch with less room is full. To fill it up would only cut messages into slivers. */
export const LEAST_ROOM_BYTES = 2048;
const buffers = new BufferPool(BUFFER_BYTES, 4);

/** The frames that leave in one write. */
export class Batch {
  readonly buffer = buffers.take();
  length = 0;

  constructor(private readonly limit: number) {}

  /** How long a DATA frame's payload may be. While this is above zero, any one other frame fits too. */
  get room(): number {
    return this.limit - this.length - FRAME_HEADER_BYTES;
  }

  add(type: FrameType, call: number, payload?: Uint8Array): void {
    this.length = writeFrameHeader(this.buffer, this.length, type, call, payload?.length ?? 0);
    if (!payload) return;
    this.buffer.set(payload, this.length);
    this.length += payload.length;
  }

  recycle(): void {
    buffers.give(this.buffer);
  }
}

/** Something with frames to send. */
export interface FrameSource {
  /** Adds frames while the batch has room. Returns true if it stopped only for lack of room. */
  fill(batch: Batch): boolean;
}

/** Lets the owner of a connection count the memory that a large write holds until it has left. */
export interface WriteMemory {
  /** With false, the batch stays small. */
  reserve(bytes: number): boolean;
  release(): void;
}

/**
 * Sends the frames of all calls on a connection. One write is outstanding at a time, and its frames are made only when
 * it can begin. So a peer that stops reading holds one batch and no more, and the calls take turns.
 */
export class FrameWriter {
  readonly #waiting = new Set<FrameSource>();
  #firstWaits = false;
  #busy = false;
  /** The last batch was long, so the next is likely to be. */
  #streaming = false;

  /** `first` begins every batch. So a RESET is never overtaken by the OPEN of the call that takes its place. */
  constructor(
    private readonly connection: Writable,
    private readonly first: FrameSource,
    private readonly memory?: WriteMemory,
  ) {}

  /** Has `source` asked for its frames: never before this returns, so that all that is ready by then leaves together. */
  schedule(source: FrameSource): void {
    this.#waiting.add(source);
    this.#sendSoon();
  }

  /** The same for the source that goes first. */
  wake(): void {
    this.#firstWaits = true;
    this.#sendSoon();
  }

  #sendSoon(): void {
    if (this.#busy) return;
    this.#busy = true;
    process.nextTick(this.#send);
  }

  unschedule(source: FrameSource): void {
    this.#waiting.delete(source);
  }

  readonly #send = (): void => {
    if ((this.#waiting.size === 0 && !this.#firstWaits) || !this.connection.writable) {
      this.#busy = false;
      return;
    }
    const large = this.#streaming && (this.memory?.reserve(LARGE_BATCH_BYTES) ?? true);
    const batch = new Batch(large ? LARGE_BATCH_BYTES : SMALL_BATCH_BYTES);
    if (this.#firstWaits) this.#firstWaits = this.first.fill(batch);
    for (const source of this.#waiting) {
      if (batch.room < LEAST_ROOM_BYTES || this.#firstWaits) break;
      this.#waiting.delete(source);
      if (!source.fill(batch)) continue;
      this.#waiting.add(source);
      break;
    }
    this.#write(batch, large);
  };

  #write(batch: Batch, large: boolean): void {
    const filled = batch.buffer.subarray(0, batch.length);
    const full = batch.room < LEAST_ROOM_BYTES;
    if (filled.length > 0) this.#streaming = filled.length > SMALL_BATCH_BYTES / 2;
    // A short write must not keep the large buffer from other connections.
    const bytes = large ? filled : Buffer.from(filled);
    if (!large) batch.recycle();
    const written = (error?: Error | null): void => {
      if (large) this.memory?.release();
      if (error) return;
      if (large) batch.recycle();
      // A write that the kernel takes at once calls back at once, and a fast stream would never let anything be read.
      if (full && large) setImmediate(this.#send);
      else this.#send();
    };
    if (bytes.length > 0) this.connection.write(bytes, written);
    else written();
  }
}
