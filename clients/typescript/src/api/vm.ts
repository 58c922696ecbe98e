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

/** A signal's name, such as "SIGINT" or "INT" in upper or lower case, or its number from 1 to 64. */
export type Signal = LinuxSignal | (string & {}) | number;

/**
 * A connection to a guest. Every method reports failure with a `VMError`. The connection keeps the process alive only
 * while a call is open.
 */
export interface VM extends AsyncDisposable {
  /** The address that was passed to `connect`. */
  readonly target: string;
  /** The backend's version, capabilities and limits, as of the last connect, reconnect or `refreshInfo`. */
  readonly info: BackendInfo;
  readonly executions: Executions;
  readonly files: Files;
  /** Fetches the backend's information again, and updates `info`. */
  refreshInfo(options?: CallOptions): Promise<BackendInfo>;

  /**
   * Runs a program to its end, with no shell, and returns its output. Resolves whenever the program ends by itself,
   * even with a non-zero code or by a signal: use `ok` or `check()` on the result. Rejects if the program could not
   * start or was stopped, for example at its deadline.
   */
  exec(options: ExecOptions): Promise<ExecResult>;
  /** Runs a shell line to its end, as `/bin/sh -lc command`. It resolves and rejects like `exec`. */
  execShell(command: string, options?: ShellOptions): Promise<ExecResult>;
  /** Runs a script of up to 16 MiB to its end, with no quoting needed. It resolves and rejects like `exec`. */
  execScript(script: string | Uint8Array, options?: ScriptOptions): Promise<ExecResult>;
  /** Starts a program with streamed input and output. Resolves as soon as the program has started. */
  spawn(options: SpawnOptions): Promise<Child>;
  /** Starts a shell line, as `/bin/sh -lc command`, with streamed input and output. */
  spawnShell(command: string, options?: SpawnShellOptions): Promise<Child>;
  /** Attaches to an existing execution by its id or name, either as its owner or as a read-only observer. */
  attach(id: string, options?: AttachOptions): Promise<Child>;
  /** Starts a program on a pseudo-terminal, by default the user's login shell, or reattaches to one by `id`. */
  terminal(options?: TerminalOptions): Promise<Terminal>;

  /** Opens a session, which keeps a shell's state between lines, or joins the open session that has this name. */
  session(options?: SessionOptions): Promise<Session>;
  /** Lists the open sessions, oldest first. */
  sessions(options?: CallOptions): Promise<SessionInfo[]>;
  /** Closes the session with this name. It succeeds even if there is no such session. */
  closeSession(name: string, options?: CallOptions): Promise<void>;

  /** Connects to a server in the guest. `signal` aborts the attempt to connect, but not an established tunnel. */
  dial(port: GuestPort, options?: CallOptions): Promise<Tunnel>;
  /** Listens on the host, and forwards each connection to a server in the guest. `signal` closes it. Node only. */
  forward(port: GuestPort, options?: ForwardOptions): Promise<Forward>;
  /** Listens in the guest, and forwards each connection to one server on the host. `signal` closes it. Node only. */
  reverse(options: ReverseOptions): Promise<Reverse>;
  /** Resolves once a server in the guest accepts a connection. */
  waitForPort(port: GuestPort, options?: WaitForPortOptions): Promise<void>;
  /** Returns the guest's use of memory, CPU and disks. It starts no process in the guest. */
  stats(options?: CallOptions): Promise<GuestStats>;

  /**
   * Tells the agent that the guest was restored or cloned from a snapshot. Call it after every restore. The agent takes
   * a new instance id, reseeds the kernel's random generator and applies the options. Resolves with the new info.
   */
  restored(options?: RestoredOptions): Promise<BackendInfo>;
  /** Changes the environment, user, workspace or expiry that new executions start with. */
  setDefaults(change: DefaultsChange, options?: CallOptions): Promise<Defaults>;
  /** Stops every execution and powers the guest off. */
  shutdown(options?: CallOptions): Promise<void>;

  /**
   * Disconnects without stopping any execution. Calls that are still waiting reject with `ABORTED`.
   *
   * If a detached program was given a string or bytes as `stdin`, the rest of that input is delivered first. `close`
   * rejects if that program stops reading it.
   */
  close(): Promise<void>;
  /**
   * Stops the executions that this object started, except detached ones, lets the agent discard their unread output,
   * and disconnects.
   */
  dispose(): Promise<void>;
}

/**
 * Controls executions by id or name, whichever client started them. A name refers to the active execution that has it
 * or, if there is none, to the last one that had it.
 */
export interface Executions {
  /** Returns the execution's current record. */
  get(id: string, options?: CallOptions): Promise<ExecutionRecord>;
  /** Returns the record of every execution that matches, oldest first. */
  list(options?: ListOptions): Promise<ExecutionRecord[]>;
  /** Waits until the execution is over, and resolves with its record. */
  wait(id: string, options?: WaitOptions): Promise<ExecutionRecord>;
  /** Stops the program and all its descendants. If the id is unknown, a later start with that id is refused. */
  cancel(id: string, options?: CancelOptions): Promise<ExecutionRecord>;
  /** Sends a signal, SIGTERM by default, exactly once. Resolves with whether any process received it. */
  kill(id: string, signal?: Signal, options?: KillOptions): Promise<boolean>;
  /** Makes the agent discard a finished execution's record and output. */
  release(id: string, options?: CallOptions): Promise<void>;
  /** Returns one page of output. If there is none yet, it waits up to `waitMs` for some. */
  readOutput(id: string, options?: ReadOutputOptions): Promise<OutputPage>;
}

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
