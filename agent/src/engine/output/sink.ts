import type { ByteSource } from "../../memory/byte-queue.ts";
import type { Piece, StreamName } from "./log.ts";

/** The destination of the output that a pump reads from the program. */
export interface OutputSink {
  /** False while the pump must stop reading, which blocks the program once its pipe is full. */
  hasRoom(): boolean;
  /** Reads once from `source`, and returns what `source` returned. It reads even if `hasRoom` is false. */
  fill(stream: StreamName, source: ByteSource): number;
}

/** An execution's log, with its rules for what is kept. */
export interface RetainedOutput extends OutputSink {
  readonly end: number;
  readonly retainedFrom: number;
  readonly acknowledged: number;
  readonly holdsMemory: boolean;
  /** Whether bytes were dropped that no owner had acknowledged. */
  readonly lost: boolean;
  /** It holds output that the owner has not received, and which therefore may not be dropped. */
  readonly undelivered: boolean;
  /** The next piece of the log, where `cursor < limit <= end`. */
  piece(cursor: number, limit: number, maxBytes: number): Piece;
  /** Declares that no more output will be added. */
  seal(): void;
  /** The owner is not coming back, so output that it has not received may be evicted. */
  abandon(): void;
  /** Frees the output that may be dropped, oldest first, until `enough` returns true. */
  evict(enough?: () => boolean): void;
  /** Frees everything, as soon as no answer is being sent from it. */
  discard(): void;
}
