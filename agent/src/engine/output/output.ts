import type { ByteSource } from "../byte-queue.ts";
import type { CapturedOutput } from "./captured.ts";
import type { Piece, StreamName } from "./log.ts";
import type { StreamedOutput } from "./streamed.ts";

export type Output = CapturedOutput | StreamedOutput;

/** An execution's log, with its rules for what is kept. */
export interface OutputKeeper {
  readonly end: number;
  readonly retainedFrom: number;
  readonly acknowledged: number;
  /** Bytes were dropped that no owner had acknowledged. */
  readonly lost: boolean;
  /** It holds something that its owner has not had, and so may not be dropped. */
  readonly undelivered: boolean;
  /** False while the program must block. */
  hasRoom(): boolean;
  /** Reads once from `source`, and returns what it returned. Without room, it passes the window. */
  fill(stream: StreamName, source: ByteSource): number;
  /** What comes after `cursor`, which is less than `limit`, which is at most `end`. */
  piece(cursor: number, limit: number, maxBytes: number): Piece;
  /** Nothing more will be added. */
  seal(): void;
  /** The owner is gone for good: what it has not had may be dropped under pressure. */
  abandon(): void;
  /** Frees all that may be dropped. */
  shed(): void;
}
