import type { Writable } from "node:stream";
import type { FrameType } from "@guestwire/protocol";
import { BufferPool } from "../buffer-pool.ts";
import { FRAME_HEADER_BYTES, MAX_PAYLOAD_BYTES, writeFrameHeader } from "./format.ts";

const SMALL_BATCH_BYTES = 16 * 1024;
/**
 * The buffers for a connection that is streaming bulk data. Larger batches are no faster, and would keep other calls
 * waiting.
 */
const largeBuffers = new BufferPool(MAX_PAYLOAD_BYTES, 4);
/**
 * A batch with less free space than this counts as full. Filling it further would only cut messages into tiny pieces.
 */
export const LEAST_ROOM_BYTES = 2048;

/** The frames that leave in one write. */
export class Batch {
  length = 0;
  /** Callbacks that run after the write has been started, so that they do not delay it. */
  readonly afterwards: (() => void)[] = [];

  constructor(public buffer: Buffer) {}

  /** How long the next DATA frame's payload may be. */
  get room(): number {
    return this.buffer.length - this.length - FRAME_HEADER_BYTES;
  }

  /** Adds a frame that cannot be split. If the frame does not fit, the batch's buffer grows. */
  add(type: FrameType, call: number, payload?: Uint8Array): void {
    const length = this.length + FRAME_HEADER_BYTES + (payload?.length ?? 0);
    if (length > this.buffer.length) this.buffer = Buffer.concat([this.buffer], length);
    const at = writeFrameHeader(this.buffer, this.length, type, call, payload?.length ?? 0);
    if (payload) this.buffer.set(payload, at);
    this.length = length;
  }
}

/** Something with frames to send. */
export interface FrameSource {
  /** Adds frames while the batch has room. Returns true if it stopped only for lack of room. */
  fill(batch: Batch): boolean;
}

/** Lets the owner of a connection account for the buffer that a large write holds until it completes. */
export interface WriteMemory {
  /** Returns false to refuse the memory. The writer then uses its small buffer. */
  reserve(bytes: number): boolean;
  release(): void;
}

/**
 * Sends the frames of all calls on a connection. Only one write is outstanding at a time, and its frames are produced
 * only when it can begin. So a peer that stops reading ties up one batch and no more. Calls are served round-robin.
 */
export class FrameWriter {
  readonly #waiting = new Set<FrameSource>();
  #firstWaits = false;
  #busy = false;
  readonly #smallBuffer = Buffer.allocUnsafeSlow(SMALL_BATCH_BYTES);
  /** True if the last batch was large, in which case the next one is likely to be large too. */
  #streaming = false;

  /**
   * `first` is asked for its frames at the start of every batch. That keeps a RESET ahead of the OPEN of the call that
   * reuses its slot.
   */
  constructor(
    private readonly connection: Writable,
    private readonly first: FrameSource,
    private readonly memory?: WriteMemory,
  ) {}

  /**
   * Queues `source` to be asked for its frames. That never happens before this method returns, so everything that
   * becomes ready in the same tick leaves in one write.
   */
  schedule(source: FrameSource): void {
    this.#waiting.add(source);
    this.#sendSoon();
  }

  /** Like `schedule`, for the `first` source. */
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
    const large = this.#streaming && (this.memory?.reserve(largeBuffers.bytes) ?? true);
    const batch = new Batch(large ? largeBuffers.take() : this.#smallBuffer);
    if (this.#firstWaits) this.#firstWaits = this.first.fill(batch);
    for (const source of this.#waiting) {
      if (batch.room < LEAST_ROOM_BYTES || this.#firstWaits) break;
      this.#waiting.delete(source);
      if (source.fill(batch)) this.#waiting.add(source);
    }
    this.#write(batch, large);
  };

  #write({ buffer, length, afterwards }: Batch, large: boolean): void {
    if (length > 0) this.#streaming = length > SMALL_BATCH_BYTES / 2;
    const written = (error?: Error | null): void => {
      if (large) this.memory?.release();
      if (error) return;
      if (large) largeBuffers.give(buffer);
      // A write that the kernel accepts at once also calls back at once. Without this yield, a fast stream would keep
      // the event loop from ever reading.
      if (length > SMALL_BATCH_BYTES && this.#waiting.size > 0) setImmediate(this.#send);
      else this.#send();
    };
    if (length > 0) this.connection.write(buffer.subarray(0, length), written);
    else written();
    for (const step of afterwards) step();
  }
}
