import type { RequestSink } from "../incoming/request-reader.ts";
import type { LargeFields, OutputPiece } from "./pieces.ts";

/** One message of an answer. */
export type Reply =
  /**
   * A message without its large fields, and those fields as buffers. The buffers stay unchanged until the next reply is
   * requested.
   */
  | { message: object; fields: LargeFields }
  /** An `Event` that carries output. Its bytes are views into the output log, so the wire must copy them at once. */
  | { output: OutputPiece };

/**
 * Receives one call's request messages, and holds its answer until the wire asks for it. Each kind of route has its own
 * implementation.
 */
export interface Answer extends RequestSink {
  /**
   * Returns the next reply, "end" after the last one, or undefined if none is ready yet. Throws the error that the call
   * fails with.
   */
  next(maxOutputBytes: number): Reply | "end" | undefined;
  /** Reports the encoded size of the last reply, not counting its large fields. */
  encoded?(bytes: number): void;
  /** How many bytes of output are waiting to be sent. */
  readonly backlog?: number;
  /** Adds what is known about the execution to an error. */
  explain?(error: unknown): unknown;
}
