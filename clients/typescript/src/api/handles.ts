import type { LinuxSignal } from "@guestwire/protocol";
import type { CancelOptions, KillOptions, LinesOptions, ReadyOptions, WaitForOutputOptions } from "./options.ts";
import type { GuestPort } from "./ports.ts";
import type { ExecutionRecord, OutputEvent, ProcessExit } from "./records.ts";

/** A signal's name, such as "SIGINT" or "INT" in upper or lower case, or its number from 1 to 64. */
export type Signal = LinuxSignal | (string & {}) | number;

/**
 * The members shared by `Child` and `Terminal`. Disposing a handle stops the execution if this handle started it and is
 * still its owner. Otherwise, disposing only detaches.
 */
export interface ExecutionHandle extends AsyncDisposable {
  readonly id: string;
  readonly pid: number | null;
  /** The key with which another client can attach as the owner. Null for an observer or a detached execution. */
  readonly ownerKey: string | null;
  /** The newest record that this handle has seen. */
  readonly record: ExecutionRecord;
  /**
   * Resolves with how the program ended, even while output is unread. Rejects if the exit is unknown, as after a crash
   * of the agent.
   */
  readonly exit: Promise<ProcessExit>;
  /** Resolves with the final record, whatever its status. */
  readonly result: Promise<ExecutionRecord>;
  /**
   * Yields stdout, stderr and any gaps in the order in which the agent read them, until the output ends. Use either
   * this method or the byte streams. Leaving the loop loses nothing: a later call continues from the same place.
   */
  events(): AsyncIterableIterator<OutputEvent>;
  /**
   * Resolves once the port accepts a connection. A server that was already listening before this program started does
   * not count. If the program ends first, the call rejects at once with `INVALID_STATE`, and the error holds the exit
   * and the last output.
   */
  waitForPort(port: GuestPort, options?: ReadyOptions): Promise<void>;
  /**
   * Resolves with the first line of stdout or stderr that contains the text or matches the pattern, even if the line
   * was printed before this call. It consumes no output. If the program ends first, the call rejects with
   * `INVALID_STATE`. A pattern runs on RE2, which has no lookaround and no backreferences.
   */
  waitForOutput(pattern: string | RegExp, options?: WaitForOutputOptions): Promise<string>;
  /** Acknowledges the output before `cursor`, so that the agent may discard it. Needed only with `ack: "manual"`. */
  ack(cursor: number): void;
  /** Sends a signal, SIGTERM by default, exactly once. Resolves with whether any process received it. */
  kill(signal?: Signal, options?: KillOptions): Promise<boolean>;
  /** Stops the program and all its descendants, and resolves with the final record. */
  cancel(options?: CancelOptions): Promise<ExecutionRecord>;
  /**
   * Gives up ownership and stops reading. The execution keeps running, even after `dispose`. This handle's output ends
   * with what it has already received. `exit`, `result`, `kill` and `cancel` still work.
   */
  detach(): Promise<void>;
}

/** A running program with streamed input and output, from `spawn`, `spawnShell` or `attach`. */
export interface Child extends ExecutionHandle {
  /** The program's input. A write fails with `IO_FAILED` (EPIPE) once the program has closed its end. */
  readonly stdin: WritableStream<Uint8Array | string>;
  /** The program's stdout. Read it or cancel it: a stream that is left unread eventually blocks the program. */
  readonly stdout: ReadableStream<Uint8Array>;
  /** The program's stderr. Read it or cancel it: a stream that is left unread eventually blocks the program. */
  readonly stderr: ReadableStream<Uint8Array>;
  /**
   * Yields the output as lines of text, without their LF or CRLF. Use either this method or the byte streams. Leaving
   * the loop loses nothing. While you read one stream by line, the other does not block the program: if nothing reads
   * it, only its first MiB is kept.
   */
  lines(options?: LinesOptions): AsyncIterableIterator<string>;
}

/** A program on a pseudo-terminal. Iterate it to get the bytes that the terminal displays. */
export interface Terminal extends ExecutionHandle, AsyncIterable<Uint8Array> {
  /**
   * Sends input to the terminal. Writes keep their order. Await each write to get backpressure: the failure of a write
   * that is not awaited is not reported.
   */
  write(data: Uint8Array | string): Promise<void>;
  /** Changes the size of the terminal. */
  resize(cols: number, rows: number): Promise<void>;
  /** Hangs up the terminal, which sends SIGHUP to its session. For an observer, it only stops reading. */
  close(): Promise<void>;
}
