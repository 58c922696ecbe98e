import type { Files } from "./files.ts";
import type { Child, Signal, Terminal } from "./handles.ts";
import type {
  AttachOptions,
  CallOptions,
  CancelOptions,
  DefaultsChange,
  ExecOptions,
  KillOptions,
  ListOptions,
  ReadOutputOptions,
  RestoredOptions,
  ScriptOptions,
  ShellOptions,
  SpawnOptions,
  SpawnShellOptions,
  TerminalOptions,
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
import type { BackendInfo, Defaults, ExecResult, ExecutionRecord, OutputPage } from "./records.ts";
import type { Session, SessionInfo, SessionOptions } from "./sessions.ts";
import type { GuestStats } from "./stats.ts";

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
