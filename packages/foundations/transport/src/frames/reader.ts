import { FrameType } from "@guestwire/protocol";
import { FRAME_HEADER_BYTES, FrameError, MAX_PAYLOAD_BYTES } from "./format.ts";

/** Receives what a `FrameReader` parses. A buffer passed to a method is valid only until the method returns. */
export interface FrameSink {
  /** Called with each part of a DATA frame's payload, as soon as it arrives. */
  data(call: number, bytes: Buffer): void;
  /** Called with any other frame, once all of it has arrived. */
  frame(type: FrameType, call: number, payload: Buffer): void;
}

const EMPTY = Buffer.alloc(0);

/** Parses a connection's bytes into frames. It keeps no reference to the buffers that it is given. */
export class FrameReader {
  readonly #header = Buffer.allocUnsafeSlow(FRAME_HEADER_BYTES);
  #headerBytes = 0;
  #type = FrameType.UNSPECIFIED;
  #call = 0;
  /** How much of the present frame's payload has yet to come. */
  #missingBytes = 0;
  /** Collects the payload of a frame other than DATA, if it arrives in several reads. */
  #gathered: Buffer | undefined;

  /** `maxWholeBytes` limits the payload of frames other than DATA, which has to be collected in memory. */
  constructor(
    private readonly sink: FrameSink,
    private readonly maxWholeBytes: number,
  ) {}

  /** Throws a FrameError for a frame that is too long. */
  push(bytes: Buffer): void {
    for (let at = 0; at < bytes.length; ) {
      at = this.#missingBytes > 0 ? this.#readPayload(bytes, at) : this.#readHeader(bytes, at);
    }
  }

  #readHeader(bytes: Buffer, at: number): number {
    if (this.#headerBytes === 0 && bytes.length - at >= FRAME_HEADER_BYTES) {
      this.#begin(bytes, at);
      return at + FRAME_HEADER_BYTES;
    }
    const copied = bytes.copy(this.#header, this.#headerBytes, at);
    this.#headerBytes = (this.#headerBytes + copied) % FRAME_HEADER_BYTES;
    if (this.#headerBytes === 0) this.#begin(this.#header, 0);
    return at + copied;
  }

  #begin(header: Buffer, at: number): void {
    const length = header.readUInt32BE(at) >>> 8;
    // The payload of an unknown type is skipped, and costs no memory.
    const type = (header[at + 3] as number) <= FrameType.PONG ? (header[at + 3] as FrameType) : FrameType.UNSPECIFIED;
    const maxBytes = type === FrameType.DATA || type === FrameType.UNSPECIFIED ? MAX_PAYLOAD_BYTES : this.maxWholeBytes;
    if (length > maxBytes) throw new FrameError(`a frame has ${length} bytes, and the limit is ${maxBytes}`);
    this.#type = type;
    this.#call = header.readUInt32BE(at + 5);
    this.#missingBytes = length;
    if (length === 0 && this.#type !== FrameType.DATA) this.#deliver(EMPTY);
  }

  #readPayload(bytes: Buffer, at: number): number {
    const part = bytes.subarray(at, at + this.#missingBytes);
    const missingBytes = this.#missingBytes;
    this.#missingBytes -= part.length;
    if (this.#type === FrameType.DATA) {
      this.sink.data(this.#call, part);
    } else if (this.#missingBytes === 0 && !this.#gathered) {
      this.#deliver(part);
    } else if (this.#type !== FrameType.UNSPECIFIED) {
      this.#gathered ??= Buffer.allocUnsafe(missingBytes);
      this.#gathered.set(part, this.#gathered.length - missingBytes);
      if (this.#missingBytes === 0) this.#deliver(this.#gathered);
    }
    return at + part.length;
  }

  #deliver(payload: Buffer): void {
    this.#gathered = undefined;
    if (this.#type !== FrameType.UNSPECIFIED) this.sink.frame(this.#type, this.#call, payload);
  }
}
