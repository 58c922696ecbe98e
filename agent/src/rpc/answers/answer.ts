import type { RequestSink } from "../incoming/request-reader.ts";
import type { LargeFields, OutputPiece } from "./pieces.ts";

/** One message of an answer. */
export type Reply =
  /** `message` lacks its large fields, whose bytes stay unchanged until the next reply is asked for. */
  | { message: object; fields: LargeFields }
  /** An `Event` with output. Its bytes are still in the log, and must be copied at once. */
  | { output: OutputPiece };

/** Takes one call's request messages, and holds its answer until the wire asks for it. There is one for each kind of route. */
export interface Answer extends RequestSink {
  /** The next reply, "end" after the last, or nothing for now. It throws the error that the call ends with. */
  next(maxOutputBytes: number): Reply | "end" | undefined;
  /** The last reply has been encoded into this many bytes, apart from its large fields. */
  encoded?(bytes: number): void;
  /** How much output is waiting. */
  readonly backlog?: number;
  /** Adds what is known about the execution to an error. */
  explain?(error: unknown): unknown;
}
