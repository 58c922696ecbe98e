import type { InfoResponse } from "@guestwire/protocol";
import type { Journal } from "../journal/journal.ts";
import type { Backend, Command, Need, SpawnCommand } from "./backend.ts";
import { FEATURES, Unsupported } from "./backend.ts";
import type { Connection, ConnectOptions, Wire } from "./connection.ts";

/** A tool under test, as the runner sees it. */
export interface Adapter {
  /** For the reports. It may hold text from the guest. */
  readonly name: string;
  readonly offers: ReadonlySet<string>;
  /** What a backend of the protocol declared when the run began, and how it is called. */
  readonly info?: InfoResponse;
  readonly wire?: Wire;
  /** The tool's face for one case. `signal` ends every call made through it, and `journal` notes them. */
  open(signal: AbortSignal, journal?: Journal): Promise<Session>;
  close(): Promise<void>;
}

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

/** The run could not begin or go on, which says nothing about any case. */
export class SetupError extends Error {}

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

/** A field that a tool would ignore must not pass for one that it honours. */
export function requireFields(command: Command, offers: ReadonlySet<string>): void {
  for (const [field, need] of FIELD_NEEDS) {
    const value = (command as SpawnCommand)[field];
    if (value !== undefined && value !== false && !offers.has(need)) throw lacking(need);
  }
}
