// An adapter connects the runner to one kind of tool: a backend of the protocol, a command prefix such as ssh,
// qemu-guest-agent or sandboxd. It says which features the tool has, and opens a session for each case.
import type { InfoResponse } from "@guestwire/protocol";
import type { Journal } from "../journal/journal.ts";
import type { Backend, Command, Need, SpawnCommand } from "./backend.ts";
import { FEATURES, Unsupported } from "./backend.ts";
import type { Connection, ConnectOptions, Wire } from "./connection.ts";

/** A tool under test, as the runner sees it. */
export interface Adapter {
  /** The tool's name in reports. It may hold text from the guest. */
  readonly name: string;
  /** The features (see FEATURES) and the capabilities that the tool has. */
  readonly offers: ReadonlySet<string>;
  /** Only for a backend of the protocol: its answer to Info when the run began, and the wire format in use. */
  readonly info?: InfoResponse;
  readonly wire?: Wire;
  /** Opens a session for one case. `signal` aborts all of the session's calls, and `journal` records them. */
  open(signal: AbortSignal, journal?: Journal): Promise<Session>;
  close(): Promise<void>;
}

/** One case's access to the tool. `protocol` is set only for a backend of the protocol. */
export interface Session {
  backend: Backend;
  protocol?: ProtocolSession;
}

export interface ProtocolSession {
  connection: Connection;
  info: InfoResponse;
  target: string;
  token: string | undefined;
  wire: Wire;
  id(existing?: string): string;
  /** Every id that `id` has returned. */
  ids: Set<string>;
  /** The calls that were not sent, because the backend declares only "oneshot". */
  refusals: Unsupported[];
  connect(options?: ConnectOptions): Connection;
}

/** The run could not begin or continue. This is not a verdict on any case. */
export class SetupError extends Error {}

/** The error that ends a case as unsupported because the tool lacks `need`. */
export function lacking(need: Need): Unsupported {
  const feature = (FEATURES as Record<string, string>)[need];
  return new Unsupported(feature ? `cannot express ${feature}` : `does not declare "${need}"`);
}

const FIELD_NEEDS: [keyof SpawnCommand, Need][] = [
  ["cwd", "cwd"],
  ["env", "env"],
  ["user", "user"],
  ["timeoutMs", "timeout"],
  ["killGraceMs", "grace"],
  ["mergeStderr", "merge-stderr"],
  ["openStdin", "live-input"],
  ["terminal", "terminal"],
];

/**
 * Throws Unsupported if `command` sets a field that the tool lacks. Silently ignoring it could let a case pass wrongly.
 */
export function requireFields(command: Command, offers: ReadonlySet<string>): void {
  for (const [field, need] of FIELD_NEEDS) {
    const value = (command as SpawnCommand)[field];
    if (value !== undefined && value !== false && !offers.has(need)) throw lacking(need);
  }
}
