import type { BackendOptions } from "../backend/open.ts";
import type { CaseResult, Report } from "./results.ts";

export interface RunOptions {
  backend: BackendOptions;
  /** Globs of the cases to run, and of those among them to leave out. Default: all. */
  select?: readonly string[];
  skip?: readonly string[];
  /** Globs of the cases that are expected to fail. */
  knownFailures?: readonly string[];
  /** Promises that nobody else uses the backend, so that cases may fill its limits and change its settings. */
  exclusive?: boolean;
  /** Also runs the cases that last minutes. */
  slow?: boolean;
  /** Ends the run at the first bad verdict. Running cases are cleaned up, and the remaining cases are "skipped". */
  bail?: boolean;
  /** How many times each case runs. It fails if any of its runs does. Default: 1. */
  repeat?: number;
  /** Each result gets a `trace` of its calls and messages. */
  trace?: boolean;
  /** A profile, as "core" or "core/1". The run is `ok` only if it shows that the backend reaches it. */
  profile?: string;
  /** How many cases run at a time. Default: 6, or fewer if `max_running` is small. */
  jobs?: number;
  /** Multiplies every wait. Default: measured, from 1 to 20. */
  patience?: number;
  /** How long the backend may take to answer a set-up or a clean-up, before scaling by patience. Default: 30 s. */
  setupTimeoutMs?: number;
  /** The folder in the guest that holds the scratch folders. Default: /tmp. */
  scratch?: string;
  /**
   * The command line of this run without its selection. A report appends a case's name to show how to rerun that case.
   */
  rerun?: string;
  /** Interrupts the run. Running cases are cleaned up, and the remaining cases are "broken". */
  signal?: AbortSignal;
  onStart?(run: Pick<Report, "subject" | "roundTripMs" | "patience">, total: number): void;
  onResult?(result: CaseResult): void;
}
