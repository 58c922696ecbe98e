import { FrameType } from "@guestwire/protocol";
import { FRAME_HEADER_BYTES, FrameError, writeFrameHeader } from "./format.ts";
import { type Batch, type FrameSource, type FrameWriter, LEAST_ROOM_BYTES } from "./writer.ts";

/** What a call sends next: more bytes of its data, or the payload of its END. */
export type Outgoing = { data: readonly Uint8Array[] } | { end: Uint8Array };

/**
 * The application's side of a call, at either end. A buffer passed to a method is valid only until the method returns.
 */
export interface CallHandler {
  data(bytes: Buffer): void;
  /** Called with the payload of the other side's END frame. */
  end(payload: Buffer): void;
  /**
   * Called when the other side has reset the call or, with a `failure`, when the connection has ended. No method is
   * called after this.
   */
  lost(failure: Error | undefined): void;
  /**
   * Returns what to send next. After `wake`, it is called repeatedly until it returns undefined.
   *
   * A call to `next` means that all earlier data has been copied. Up to `roomBytes` of the returned data are copied at
   * once, and the rest must stay unchanged until `next` is called again. It must not throw.
   */
  next(roomBytes: number): Outgoing | undefined;
  /** Reports that this many more bytes of the data have been copied for sending. */
  sent?(bytes: number): void;
  /** Reports that this side's END has been handed to the connection. */
  endSent?(): void;
}

/**
 * One call on a connection of frames. It tracks the flow-control credit in both directions, and the data that is not
 * yet sent.
 */
export class FrameCall implements FrameSource {
  /** The payload of the call's OPEN frame, until that frame has been sent. */
  opening: Uint8Array | undefined;
  #sendCredit: number;
  #receiveCredit: number;
  /** Credit that has been granted, but not yet sent in a CREDIT frame. */
  #untoldCredit = 0;
  #pieces: readonly Uint8Array[] = [];
  #pieceIndex = 0;
  #pieceOffset = 0;
  #ended = false;
  #closed = false;

  constructor(
    readonly number: number,
    readonly handler: CallHandler,
    private readonly writer: FrameWriter,
    credit: { send: number; receive: number },
  ) {
    this.#sendCredit = credit.send;
    this.#receiveCredit = credit.receive;
  }

  /** How much more the other side may send. */
  get receiveCredit(): number {
    return this.#receiveCredit;
  }

  /** Says that the handler may have something to send. */
  wake(): void {
    if (!this.#closed) this.writer.schedule(this);
  }

  /** Gives the other side credit for this many more bytes. */
  grant(bytes: number): void {
    this.#receiveCredit += bytes;
    this.#untoldCredit += bytes;
    this.wake();
  }

  /** Discards the data that is waiting for credit, so that the handler is asked for its END. */
  dropData(): void {
    this.#pieces = [];
    this.#pieceIndex = this.#pieceOffset = 0;
    this.wake();
  }

  /** Called by the connection with each part of a DATA frame's payload. */
  receiveData(bytes: Buffer): void {
    this.#receiveCredit -= bytes.length;
    if (this.#receiveCredit < 0) throw new FrameError(`call ${this.number} was sent more than its credit`);
    this.handler.data(bytes);
  }

  /** Called by the connection with a CREDIT frame's payload. */
  receiveCreditFrame(payload: Buffer): void {
    if (payload.length !== 4) throw new FrameError(`a CREDIT frame has ${payload.length} bytes, and must have 4`);
    this.#sendCredit += payload.readUInt32BE(0);
    if (this.#pieceIndex < this.#pieces.length) this.wake();
  }

  /** Called by the connection to stop the call from sending anything more. */
  close(): void {
    this.#closed = true;
    this.#pieces = [];
    this.writer.unschedule(this);
  }

  fill(batch: Batch): boolean {
    if (this.opening) batch.add(FrameType.OPEN, this.number, this.opening);
    this.opening = undefined;
    if (this.#untoldCredit > 0) {
      const payload = Buffer.allocUnsafe(4);
      payload.writeUInt32BE(this.#untoldCredit);
      batch.add(FrameType.CREDIT, this.number, payload);
      this.#untoldCredit = 0;
    }
    return !this.#ended && this.#fillData(batch);
  }

  /**
   * Puts as much data as fits into one DATA frame. The header is written last, when the length is known. Returns true
   * if it stopped for lack of space.
   */
  #fillData(batch: Batch): boolean {
    const { room } = batch;
    if (room <= 0) return true;
    const start = batch.length + FRAME_HEADER_BYTES;
    const limit = start + Math.min(room, this.#sendCredit);
    let at = this.#copyPieces(batch.buffer, start, limit);
    let end: Uint8Array | undefined;
    while (this.#pieceIndex === this.#pieces.length && !this.#closed && room - (at - start) >= LEAST_ROOM_BYTES) {
      const next = this.handler.next(limit - at);
      this.#pieces = next && "data" in next ? next.data : [];
      this.#pieceIndex = 0;
      if (next && "data" in next) {
        at = this.#copyPieces(batch.buffer, at, limit);
      } else {
        end = next?.end;
        break;
      }
    }
    const bytes = at - start;
    if (bytes > 0) {
      this.#sendCredit -= bytes;
      batch.length = writeFrameHeader(batch.buffer, batch.length, FrameType.DATA, this.number, bytes) + bytes;
      this.handler.sent?.(bytes);
    }
    if (this.#closed) return false;
    if (!end) return room - bytes < LEAST_ROOM_BYTES;
    this.#ended = true;
    batch.add(FrameType.END, this.number, end);
    if (this.handler.endSent) batch.afterwards.push(() => this.#closed || this.handler.endSent?.());
    return false;
  }

  /** Copies pending data into `target`, up to `limit`. Returns the offset after the last byte copied. */
  #copyPieces(target: Buffer, offset: number, limit: number): number {
    let at = offset;
    for (let piece = this.#pieces[this.#pieceIndex]; piece; piece = this.#pieces[++this.#pieceIndex]) {
      const from = this.#pieceOffset;
      const count = Math.min(piece.length - from, limit - at);
      target.set(count === piece.length ? piece : piece.subarray(from, from + count), at);
      at += count;
      this.#pieceOffset = from + count < piece.length ? from + count : 0;
      if (from + count < piece.length) break;
    }
    return at;
  }
}
