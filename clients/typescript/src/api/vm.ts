import type { LinuxSignal } from "@guestwire/protocol";
import type { Files } from "./files.ts";
import type {
  AttachOptions,
  CallOptions,
  CancelOptions,
  DefaultsChange,
  ExecOptions,
  KillOptions,
  LinesOptions,
  ListOptions,
  ReadOutputOptions,
  ReadyOptions,
  RestoredOptions,
  ScriptOptions,
  ShellOptions,
  SpawnOptions,
  SpawnShellOptions,
  TerminalOptions,
  WaitForOutputOptions,
  WaitOptions,
} from "./options.ts";
import type {
  Forward,
  ForwardOptions,
  GuestPort,
  Reverse,
  ReverseOptions,
  Tunnel,
  WaitForPortOptions,
} from "./ports.ts";
import type {
  BackendInfo,
  Defaults,
  ExecResult,
  ExecutionRecord,
  OutputEvent,
  OutputPage,
  ProcessExit,
} from "./records.ts";
import type { Session, SessionInfo, SessionOptions } from "./sessions.ts";
import type { GuestStats } from "./stats.ts";

/** "SIGINT" or "INT" in any case, or a number from 1 to 64. */
export type Signal = LinuxSignal | (string & {}) | number;

/** A guest. Every failure is a VMError. While no call is open it does not keep the process alive. */
export interface VM extends AsyncDisposable {
  readonly target: string;
  /** What the backend said when it was last asked: at the connect, after a redial, or by `refreshInfo`. */
  readonly info: BackendInfo;
  readonly executions: Executions;
  readonly files: Files;
  refreshInfo(options?: CallOptions): Promise<BackendInfo>;

  /** Runs a program to its end. Resolves for status `exited`, whatever the code or signal. */
  exec(options: ExecOptions): Promise<ExecResult>;
  /** Runs `/bin/sh -lc command`. */
  execShell(command: string, options?: ShellOptions): Promise<ExecResult>;
  /** Runs a script of up to 16 MiB, verbatim. */
  execScript(script: string | Uint8Array, options?: ScriptOptions): Promise<ExecResult>;
  /** Resolves as soon as the program has started. */
  spawn(options: SpawnOptions): Promise<Child>;
  /** Starts `/bin/sh -lc command`. */
  spawnShell(command: string, options?: SpawnShellOptions): Promise<Child>;
  /** Joins an execution by its id or name, as its owner or as an observer. */
  attach(id: string, options?: AttachOptions): Promise<Child>;
  terminal(options?: TerminalOptions): Promise<Terminal>;

  /** Opens a session, or joins the one that has this name. */
  session(options?: SessionOptions): Promise<Session>;
  /** Every open session, oldest first. */
  sessions(options?: CallOptions): Promise<SessionInfo[]>;
  /** A name that no session has is no error. */
  closeSession(name: string, options?: CallOptions): Promise<void>;

  /** Connects to a server in the guest. `signal` cancels only the connecting. */
  dial(port: GuestPort, options?: CallOptions): Promise<Tunnel>;
  /** Node only. Listens on the host, and carries each connection to a server in the guest. `signal` closes it. */
  forward(port: GuestPort, options?: ForwardOptions): Promise<Forward>;
  /** Node only. Listens in the guest, and carries each connection to one server on the host. `signal` closes it. */
  reverse(options: ReverseOptions): Promise<Reverse>;
  /** Resolves once a server in the guest accepts a connection. */
  waitForPort(port: GuestPort, options?: WaitForPortOptions): Promise<void>;
  stats(options?: CallOptions): Promise<GuestStats>;

  /** To be called by whoever restores or clones a snapshot. Resolves with the info that holds from then on. */
  restored(options?: RestoredOptions): Promise<BackendInfo>;
  setDefaults(change: DefaultsChange, options?: CallOptions): Promise<Defaults>;
  /** Stops every execution and powers the guest off. */
  shutdown(options?: CallOptions): Promise<void>;

  /**
   * Only disconnects. What is still waiting fails with `ABORTED`. Input that was given whole to a detached program is
   * delivered first, and this rejects if that program stops reading it.
   */
  close(): Promise<void>;
  /** Stops what this object started, unless it is detached, lets the guest drop its unread output, and disconnects. */
  dispose(): Promise<void>;
}

/** Executions by id or name, whoever started them. A name means its active holder, or else its last. */
export interface Executions {
  get(id: string, options?: CallOptions): Promise<ExecutionRecord>;
  /** Every record that matches, oldest first. */
  list(options?: ListOptions): Promise<ExecutionRecord[]>;
  /** Resolves with the record once its status is final. */
  wait(id: string, options?: WaitOptions): Promise<ExecutionRecord>;
  /** Stops the whole tree. An unknown id is barred from starting. */
  cancel(id: string, options?: CancelOptions): Promise<ExecutionRecord>;
  /** Sends a signal, SIGTERM by default, exactly once. Resolves with whether any process got it. */
  kill(id: string, signal?: Signal, options?: KillOptions): Promise<boolean>;
  /** Forgets a finished execution and its output. */
  release(id: string, options?: CallOptions): Promise<void>;
  /** One page of output, waiting a while for some. */
  readOutput(id: string, options?: ReadOutputOptions): Promise<OutputPage>;
}

/** What a child and a terminal have in common. Disposing stops an attached one that it started, and detaches others. */
export interface ExecutionHandle extends AsyncDisposable {
  readonly id: string;
  readonly pid: number | null;
  /** Null for an observer, and for a detached execution. */
  readonly ownerKey: string | null;
  /** The newest record that this handle has seen. */
  readonly record: ExecutionRecord;
  /** Settles even while output is unread. Rejects if there is no exit, as after an agent's crash. */
  readonly exit: Promise<ProcessExit>;
  /** The final record, whatever its status. */
  readonly result: Promise<ExecutionRecord>;
  /**
   * Both streams and any gaps, in log order, to the end of the output. Use either this or the byte streams.
   * Leaving the loop drops nothing: a later call goes on from there.
   */
  events(): AsyncIterableIterator<OutputEvent>;
  /**
   * Resolves once a connection to the port can be made. A server that was there before the program does not count.
   * Rejects with `INVALID_STATE` as soon as the program has ended, with its exit and its last output.
   */
  waitForPort(port: GuestPort, options?: ReadyOptions): Promise<void>;
  /**
   * Resolves with the first line of either stream that holds the text or matches the pattern, whenever it was printed.
   * It consumes no output, and fails as `waitForPort` does. A pattern runs on RE2: no lookaround, no backreferences.
   */
  waitForOutput(pattern: string | RegExp, options?: WaitForOutputOptions): Promise<string>;
  /** With `ack: "manual"`, tells the guest that the log up to `cursor` is safe with the caller. */
  ack(cursor: number): void;
  /** Sends a signal, SIGTERM by default, exactly once. Resolves with whether any process got it. */
  kill(signal?: Signal, options?: KillOptions): Promise<boolean>;
  /** Stops the whole tree, and resolves with the final record. */
  cancel(options?: CancelOptions): Promise<ExecutionRecord>;
  /**
   * Gives up ownership and stops reading. The execution runs on, also after `dispose`. This handle's output ends
   * with what it has received. `exit`, `result`, `kill` and `cancel` still work.
   */
  detach(): Promise<void>;
}

export interface Child extends ExecutionHandle {
  /** A write fails with `IO_FAILED` (EPIPE) once the program has closed its input. */
  readonly stdin: WritableStream<Uint8Array | string>;
  /** An unread stream blocks the program in the end. Cancel one to drop its output. */
  readonly stdout: ReadableStream<Uint8Array>;
  readonly stderr: ReadableStream<Uint8Array>;
  /**
   * The output as lines of text, without their LF or CRLF, in place of the byte streams. Leaving the loop drops nothing.
   * While one stream is read this way, an unread other one keeps its first MiB and does not block the program.
   */
  lines(options?: LinesOptions): AsyncIterableIterator<string>;
}

/** Iterating gives what the terminal shows. */
export interface Terminal extends ExecutionHandle, AsyncIterable<Uint8Array> {
  /** Writes keep their order. Await them to go at the program's pace; one that is not awaited fails in silence. */
  write(data: Uint8Array | string): Promise<void>;
  resize(cols: number, rows: number): Promise<void>;
  /** Hangs up, which sends the session SIGHUP. An observer only stops reading. */
  close(): Promise<void>;
}
