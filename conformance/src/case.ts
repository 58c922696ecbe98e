import type { Client } from "@connectrpc/connect";
import type { InfoResponse, LimitValues, ProcessService, SystemService } from "@guestwire/protocol";
import type { Backend, Command, Need } from "./backend/backend.ts";
import type { Connection, ConnectOptions, Wire } from "./backend/connection.ts";
import type { Journal } from "./journal/journal.ts";
import type { Relay } from "./relay/index.ts";
import type * as assertions from "./run/assertions.ts";

export interface Case<C = Context> {
  /** Path-like, such as "output/slow-reader". Globs select by it. */
  name: string;
  /** The numbers of the rules in docs/specification.md that it checks, such as "4.2". */
  rules: string[];
  /** Features and capabilities without which it is unsupported. */
  needs?: Need[];
  /** It fills or changes something backend-wide, so it runs alone, and only with `--exclusive`. */
  exclusive?: boolean;
  /** It lasts minutes, so it runs only with `--slow`. */
  slow?: boolean;
  /** It sleeps for most of its time, so it runs beside the others and takes none of their places. */
  idle?: boolean;
  /** The revision of the protocol that brought what it checks. On an earlier backend it is unsupported. */
  revision?: number;
  /** Before scaling by patience. Default: 30 s. It only ends a hang. */
  timeoutMs?: number;
  run(t: C): Promise<void>;
}

type Assertions = Pick<typeof assertions, "equal" | "like" | "bytes" | "match" | "between" | "ok" | "fail" | "rejects">;

/**
 * What a case works with. When the case ends, however it ends, its calls are aborted, its connections and relays are
 * closed, its ids are cancelled and released, every process still working in `dir` is killed, and `dir` is removed.
 */
export interface Context extends Backend, Assertions {
  /** The case's own empty folder in the guest. Every user may write to it. */
  readonly dir: string;
  /** `/bin/sh -c script` in `dir`, with `args` as $1 and on. Spread it to add fields. It exits 125 outside a scratch folder. */
  sh(script: string, ...args: string[]): Command;
  /** Runs `sh(script, ...args)` to set up or to look, fails unless it exits 0, and returns its stdout. */
  run(script: string, ...args: string[]): Promise<string>;
  /** Whether a process exists and is no zombie. */
  alive(pid: number | string): Promise<boolean>;

  has(need: Need): boolean;
  /** Ends the case as unsupported, for a reason that `needs` cannot state. A report counts it as unchecked. */
  unsupported(reason: string): never;
  /** Runs when the case ends, last first, while its connection is still open. */
  defer(cleanUp: () => unknown): void;
  /** Fires when the case ends. */
  readonly signal: AbortSignal;
  /** Notes the calls for a failure's report and for `--trace`. Only code that dials by itself needs to be given it. */
  readonly journal: Journal;

  /** `ms` scaled to the backend's measured speed: never less, and ten times or so for an emulated guest. */
  patience(ms: number): number;
  /** Waits `ms`, not scaled. */
  sleep(ms: number): Promise<void>;
  /** Fails unless `promise` settles within `patience(ms)`. Default: 10 s. */
  within<T>(what: string, promise: Promise<T>, ms?: number): Promise<T>;
  /** Repeats `probe` until it returns something truthy, and fails after `patience(ms)`. Default: 10 s. */
  until<T>(what: string, probe: () => T | Promise<T>, ms?: number): Promise<NonNullable<T>>;

  // The rest needs "protocol". On another adapter, touching any of it ends the case as unsupported.

  /** The connection that `process` and `system` are on. */
  readonly own: Connection;
  readonly process: Client<typeof ProcessService>;
  readonly system: Client<typeof SystemService>;
  /** As it was when the case began. */
  readonly info: InfoResponse;
  readonly limits: LimitValues;
  readonly wire: Wire;
  readonly target: string;
  readonly token: string | undefined;
  /** A new execution id. Given one that the backend made up, it has that cleaned up too. */
  id(existing?: string): string;
  /** Another connection. Without "resume" it leads to another backend, as each `stdio:` agent is private. */
  connect(options?: ConnectOptions): Connection;
  /** A faulty relay in front of the backend: `t.connect({ target: relay.target })`. */
  relay(): Promise<Relay>;
}
