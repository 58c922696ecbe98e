// What a conformance case is, and what it can use.
//
// A case is an async function that receives a context, always called `t`. It passes by returning and fails by throwing,
// usually from an assertion such as `t.equal`. A case that uses only `t.exec` and `t.spawn` can run against any tool
// that runs commands. A case that makes protocol calls, through `t.process` for example, needs a backend of the
// guestwire protocol.
//
// Cases run in parallel on one backend unless they are `exclusive`, and the backend may be very slow. So a case keeps
// its files in `t.dir`, waits for events rather than for fixed times, and scales each time limit with `t.patience`.
import type { Client } from "@connectrpc/connect";
import type { InfoResponse, LimitValues, ProcessService, SystemService } from "@guestwire/protocol";
import type { Backend, Command, Need } from "./backend/backend.ts";
import type { Connection, ConnectOptions, Wire } from "./backend/connection.ts";
import type { Journal } from "./journal/journal.ts";
import type { Relay } from "./relay/index.ts";
import type * as assertions from "./run/assertions.ts";

export interface Case<C = Context> {
  /** A path-like name, such as "output/slow-reader". The globs on the command line match it. */
  name: string;
  /** The numbers of the rules in docs/specification.md that it checks, such as "4.2". */
  rules: string[];
  /** The features and capabilities that the case needs. If the tool lacks one, the verdict is "unsupported". */
  needs?: Need[];
  /**
   * The case fills a limit or changes a setting of the whole backend, so it runs alone, and only with `--exclusive`.
   */
  exclusive?: boolean;
  /** The case takes minutes, so it runs only with `--slow`. */
  slow?: boolean;
  /** The case mostly sleeps, so it runs in parallel with the others without counting against `--jobs`. */
  idle?: boolean;
  /**
   * The protocol revision that introduced the behaviour. The case is unsupported on a backend of an earlier revision.
   */
  revision?: number;
  /** The case's time limit, before scaling by patience. It exists to end a hang, not to check speed. Default: 30 s. */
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
  /**
   * Builds the command `/bin/sh -c script`, to be run in `dir` with `args` as $1, $2 and so on. Spread the result to
   * add fields. As a safeguard, the script exits with 125 if the backend starts it outside a scratch folder.
   */
  sh(script: string, ...args: string[]): Command;
  /**
   * Runs `sh(script, ...args)` to prepare or inspect the guest, and returns its stdout. Fails unless it exits with 0.
   */
  run(script: string, ...args: string[]): Promise<string>;
  /** Whether a process exists and is no zombie. */
  alive(pid: number | string): Promise<boolean>;

  /** Whether the tool has a feature or declares a capability. */
  has(need: Need): boolean;
  /** Ends the case as unsupported, for a reason that `needs` cannot state. A report counts it as unchecked. */
  unsupported(reason: string): never;
  /** Registers a clean-up. Clean-ups run in reverse order when the case ends, while its connection is still open. */
  defer(cleanUp: () => unknown): void;
  /** Fires when the case ends. */
  readonly signal: AbortSignal;
  /** Records the case's calls for a failure report and for `--trace`. Pass it to code that opens its own socket. */
  readonly journal: Journal;

  /**
   * Multiplies `ms` by the run's patience, which the runner derives from the backend's speed: 1 for a fast backend, and
   * about 10 for an emulated guest.
   */
  patience(ms: number): number;
  /** Waits `ms`, not scaled. */
  sleep(ms: number): Promise<void>;
  /** Fails unless `promise` settles within `patience(ms)`. Default: 10 s. */
  within<T>(what: string, promise: Promise<T>, ms?: number): Promise<T>;
  /** Repeats `probe` until it returns something truthy, and fails after `patience(ms)`. Default: 10 s. */
  until<T>(what: string, probe: () => T | Promise<T>, ms?: number): Promise<NonNullable<T>>;

  // The members below need a backend of the protocol. With any other tool, using one ends the case as unsupported.

  /** The connection that `process` and `system` are on. */
  readonly own: Connection;
  readonly process: Client<typeof ProcessService>;
  readonly system: Client<typeof SystemService>;
  /** The backend's answer to Info when the case began. */
  readonly info: InfoResponse;
  readonly limits: LimitValues;
  readonly wire: Wire;
  readonly target: string;
  readonly token: string | undefined;
  /**
   * Returns a new execution id, and registers it for the clean-up. Pass an id that the backend generated to register
   * that id instead.
   */
  id(existing?: string): string;
  /**
   * Opens another connection. If the backend does not declare "resume", the connection may reach a different backend,
   * because each connection to a `stdio:` target starts an agent of its own.
   */
  connect(options?: ConnectOptions): Connection;
  /**
   * Starts a relay that can cut or stall connections to the backend. Use it as `t.connect({ target: relay.target })`.
   */
  relay(): Promise<Relay>;
}

/**
 * Returns a function that builds the cases of one area. Each case's name gets the prefix `area/`, and each case needs
 * `commonNeeds` as well as its own.
 */
export function casesIn<C = Context>(area: string, commonNeeds: readonly Need[]) {
  return (name: string, rules: string[], run: Case<C>["run"], needs: Need[] = []): Case<C> => ({
    name: `${area}/${name}`,
    rules,
    needs: [...commonNeeds, ...needs],
    run,
  });
}
