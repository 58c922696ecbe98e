import type { ByteSource } from "../../memory/byte-queue.ts";
import type { Piece, StreamName } from "./log.ts";

/** Where a pump puts what it reads. */
export interface OutputSink {
  /** False while the program must block. */
  hasRoom(): boolean;
  /** Reads once from `source`, and returns what it returned. It reads even if `hasRoom` said no. */
  fill(stream: StreamName, source: ByteSource): number;
}

/** An execution's log, with its rules for what is kept. */
export interface RetainedOutput extends OutputSink {
  readonly end: number;
  readonly retainedFrom: number;
  readonly acknowledged: number;
  readonly holdsMemory: boolean;
  /** Bytes were dropped that no owner had acknowledged. */
  readonly lost: boolean;
  /** It holds something that its owner has not had, and so may not be dropped. */
  readonly undelivered: boolean;
  /** What comes after `cursor`, which is less than `limit`, which is at most `end`. */
  piece(cursor: number, limit: number, maxBytes: number): Piece;
  /** Nothing more will be added. */
  seal(): void;
  /** The owner is gone for good: what it has not had may be dropped under pressure. */
  abandon(): void;
  /** Frees what may be dropped, oldest first, until `enough` says so. */
  shed(enough?: () => boolean): void;
  /** Frees everything, as soon as no answer is being sent from it. */
  discard(): void;
}
